#include "vision/preprocessor.hpp"

#include <algorithm>
#include <cstring>

#include "graph/builder.hpp"
#include "media/bicubic.hpp"
#include "media/crop.hpp"

namespace anyfer {
namespace {

constexpr size_t kPixelsOffset = 128;  ///< Past the Framing, and aligned as a binding must be.
static_assert(sizeof(Framing) <= kPixelsOffset);

/// Of a YUV frame on the host that is much reduced, copies only the rows that are sampled, to their own places.
bool copy_sampled_rows(const Image& image, const Framing& framing, uint8_t* to) {
  const YuvLayout& yuv = framing.yuv;
  if (!framing.is_yuv() || image.device() || yuv.row_by_y == 0 || framing.height <= 2 * framing.scaled_height)
    return false;
  const auto copy = [&](size_t start, size_t bytes) {
    std::copy_n(image.row(0) + start, std::min(bytes, image.byte_count() - start), to + start);
  };
  const auto copy_row = [&](int y) {
    const size_t row = yuv.row_of(0, y), chroma = (row >> yuv.chroma_shift_y) * yuv.chroma_pitch;
    copy(row * yuv.pitch, yuv.pitch);
    for (const int plane : {yuv.cb_start, yuv.cr_start}) copy(plane + chroma, yuv.chroma_pitch);
  };
  for (int y = 0; y < framing.scaled_height; ++y) {
    const Taps taps = framing.row(framing.top + y);
    copy_row(taps.first);
    if (taps.second_weight != 0) copy_row(taps.second);
  }
  return true;
}

bool is_resized_on_host(const InputConvention& convention) {
  return convention.fit == Fit::crop || convention.is_cubic;
}

Image as_rgb_on_host(const Image& image) {
  return image.format() == PixelFormat::rgb && !image.device() ? image.crop({.size = image.size()}) : image.copy();
}

}  // namespace

Preprocessor::Preprocessor(std::shared_ptr<Device> device, Runner& runner, const InputConvention& convention)
    : device_(std::move(device)),
      runner_(runner),
      convention_(convention),
      input_(find_image_input(runner.plan().inputs())),
      frames_(input_.batch),
      framings_(device_->allocate_pinned(input_.batch * sizeof(Framing))),
      placements_(input_.batch),
      jpeg_decoder_(is_resized_on_host(convention) ? nullptr : device_->create_jpeg_decoder()) {
  clear();  // Items that are never used must hold a frame too.
}

void Preprocessor::clear() {
  static constexpr std::byte kBlack[4] = {};
  for (size_t item = 1; item < frames_.size(); ++item) {
    reserve(item, size_t{Image::kChannels} * input_.size.width * input_.size.height);
    upload(item, {1, 1, 1, 1, 0, 0}, 0);
    runner_.stream().queue_upload({&frames_[item]->on_device(), kPixelsOffset}, kBlack);
  }
  runner_.stream().synchronise();
}

void Preprocessor::reserve(size_t item, size_t bytes) {
  std::unique_ptr<MirroredBuffer>& frame = frames_[item];
  const size_t capacity = frame ? frame->on_device().size() - kPixelsOffset : 0;
  if (bytes <= capacity) return;
  letterbox_.reset();
  // Growing by half or more keeps a folder of ever larger photos from pinning memory for each.
  frame = device_->allocate_mirrored(kPixelsOffset + std::max(bytes, capacity * 3 / 2));
}

uint8_t* Preprocessor::lend(size_t item, size_t bytes) {
  reserve(item, bytes);
  return reinterpret_cast<uint8_t*>(frames_[item]->on_host().data()) + kPixelsOffset;
}

std::span<const ImagePlacement> Preprocessor::start(std::span<const Image* const> images) {
  const auto [width, height] = input_.size;
  jpeg_jobs_.clear();
  for (size_t item = 0; item < images.size(); ++item) {
    const Image& image = *images[item];
    const ImagePlacement& placement = placements_[item] = place(image.size(), input_.size, convention_);
    const PixelLender pinned = [this, item](size_t bytes) { return lend(item, bytes); };
    if (convention_.fit == Fit::crop) {
      scale_and_crop(as_rgb_on_host(image), placement.scaled, placement.left, placement.top, input_.size, pinned);
      upload(item, {width, height, width, height, 0, 0}, size_t{Image::kChannels} * width * height);
      continue;
    }
    if (convention_.is_cubic) {
      const Size size = placement.scaled;
      const size_t bytes = resize_bicubically(as_rgb_on_host(image), size).copy(pinned).byte_count();
      upload(item, {size.width, size.height, size.width, size.height, placement.left, placement.top}, bytes);
      continue;
    }
    Framing framing{image.width(), image.height(), placement.scaled.width, placement.scaled.height, placement.left,
                    placement.top, image.yuv()};
    if (send_directly(item, image, framing)) {
      upload(item, framing, 0);
    } else if (copy_sampled_rows(image, framing, lend(item, image.byte_count()))) {
      upload(item, framing, image.byte_count());
    } else {
      upload(item, framing, (framing.is_yuv() ? image.copy_samples(pinned) : image.copy(pinned)).byte_count());
    }
  }
  if (!jpeg_jobs_.empty()) jpeg_decoder_->start(runner_.stream(), jpeg_jobs_);
  if (!letterbox_) plan();
  letterbox_->launch(runner_.stream());
  return std::span(placements_).first(images.size());
}

bool Preprocessor::send_directly(size_t item, const Image& image, Framing& framing) {
  const bool is_one_block = image.is_dense_rgb() || framing.is_yuv(), is_here = image.device() == device_.get();
  // On the device, a part of an image is copied in one piece, with what lies between its rows.
  const size_t bytes =
      is_here && !is_one_block ? image.pitch() * (image.height() - 1) + image.row_bytes() : image.byte_count();
  reserve(item, bytes);
  const Address target{&frames_[item]->on_device(), kPixelsOffset};
  if (image.packed()) {
    jpeg_jobs_.push_back({image.packed(), target});
  } else if (is_here) {
    if (!is_one_block) framing.yuv.pitch = static_cast<int32_t>(image.pitch());
    runner_.stream().queue_copy(target, image.row_address(0), bytes);
  } else if (image.is_pinned() && is_one_block && device_->pins_memory()) {
    runner_.stream().queue_upload(target, std::as_bytes(image.bytes()));
  } else {
    return false;
  }
  return true;
}

void Preprocessor::finish() {
  if (!jpeg_jobs_.empty()) jpeg_decoder_->finish(jpeg_jobs_);
}

void Preprocessor::upload(size_t item, const Framing& framing, size_t pixel_bytes) {
  MirroredBuffer& frame = *frames_[item];
  if (pixel_bytes == 0 && device_->pins_memory()) {  // The item's own pinned memory is then never made.
    const std::span pinned(framings_.get() + item * sizeof framing, sizeof framing);
    std::memcpy(pinned.data(), &framing, sizeof framing);
    return runner_.stream().queue_upload({&frame.on_device()}, pinned);
  }
  std::memcpy(frame.on_host().data(), &framing, sizeof framing);
  frame.start_upload(runner_.stream(), kPixelsOffset + pixel_bytes);
}

void Preprocessor::plan() {
  const Letterbox op{input_.size.height, input_.size.width, convention_.pad_value,
                     convention_.is_bgr, convention_.mean,  convention_.deviation};
  Graph graph;
  std::vector<Value> items, framings;
  std::vector<Address> addresses;
  for (const std::unique_ptr<MirroredBuffer>& frame : frames_) {
    const auto capacity = static_cast<int64_t>(frame->on_device().size() - kPixelsOffset);
    const Value pixels = add_input(graph, "pixels", {DType::u8, {capacity}});
    const Value framing = framings.emplace_back(add_input(graph, "framing", {DType::i32, {Framing::kFields}}));
    items.push_back(make_node(op, {pixels, framing}));
    addresses.insert(addresses.end(), {{&frame->on_device(), kPixelsOffset}, {&frame->on_device()}});
  }
  graph.outputs = finish_images(runner_.plan().inputs(), convention_, items, framings);
  std::vector<Address> inputs{runner_.input_address(input_.index)};
  if (convention_.is_masked) inputs.push_back(runner_.input_address(*input_.mask));
  letterbox_.emplace(graph, device_).bind(addresses, inputs);
}

}  // namespace anyfer
