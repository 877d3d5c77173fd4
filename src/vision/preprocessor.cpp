#include "vision/preprocessor.hpp"

#include <algorithm>
#include <cstring>

#include "core/bilinear.hpp"
#include "graph/builder.hpp"

namespace anyfer {
namespace {

constexpr size_t kPixelsOffset = 64;  ///< Past the Framing, and aligned as a binding must be.

}  // namespace

Preprocessor::Preprocessor(std::shared_ptr<Device> device, Runner& runner, const InputConvention& convention)
    : device_(std::move(device)), runner_(runner), convention_(convention) {
  const TensorType& input = runner.plan().inputs()[0].type;
  input_size_ = {static_cast<int>(input.shape[3]), static_cast<int>(input.shape[2])};
  if (input.shape[0] > 1) runner.set_input(0, Tensor(input));  // The other items stay zero.
}

uint8_t* Preprocessor::lend(size_t bytes) {
  // Growing by half or more keeps a folder of ever larger photos from pinning memory for each.
  if (bytes > pixels_.size()) grow(std::max(bytes, pixels_.size() * 3 / 2));
  return pixels_.data();
}

Placement Preprocessor::start(const Image& image) {
  const std::span<const uint8_t> bytes = image.bytes();
  if (bytes.data() != pixels_.data()) std::ranges::copy(bytes, lend(bytes.size()));
  const Placement placement = place(image.size(), input_size_, convention_);
  const Framing framing{image.width(),           image.height(), placement.scaled.width,
                        placement.scaled.height, placement.left, placement.top};
  std::memcpy(frame_->on_host().data(), &framing, sizeof framing);

  frame_->start_upload(runner_.stream(), kPixelsOffset + bytes.size());
  letterbox_->launch(runner_.stream());
  return placement;
}

void Preprocessor::grow(size_t capacity) {
  pixels_ = {};  // Until all else has succeeded.
  letterbox_.reset();
  frame_.reset();
  frame_ = device_->allocate_mirrored(kPixelsOffset + capacity);
  const Address inputs[] = {{&frame_->on_device(), kPixelsOffset}, {&frame_->on_device()}};
  letterbox_.emplace(graph_for(capacity), device_).bind(inputs, runner_.input_address(0));
  pixels_ = {reinterpret_cast<uint8_t*>(frame_->on_host().data()) + kPixelsOffset, capacity};
}

Graph Preprocessor::graph_for(size_t capacity) const {
  Graph graph;
  const Value pixels = add_input(graph, "pixels", {DType::u8, {static_cast<int64_t>(capacity)}});
  const Value framing = add_input(graph, "framing", {DType::i32, {Framing::kFields}});
  const Letterbox op{input_size_.height, input_size_.width, convention_.pad_value,
                     convention_.is_bgr, convention_.mean,  convention_.deviation};
  graph.outputs = {{"input", cast(make_node(op, {pixels, framing}), runner_.plan().inputs()[0].type.dtype)}};
  return graph;
}

}  // namespace anyfer
