#include "vision/postprocessor.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "graph/builder.hpp"

namespace anyfer {
namespace {

constexpr size_t kRowsBytes = (1 + kMaxDetections) * sizeof(DetectionRow);

/// Without metadata, the key points of a pose model or the angle of an oriented box have the shape of more classes.
/// Looking at the kept boxes is enough: NaN and the highest score come first, and nothing suppresses a box with NaN.
Detection checked(const DetectionRow& row, int class_count) {
  if (std::ranges::any_of(row, [](float value) { return std::isnan(value); })) fail("the model's output holds NaN");
  const auto [x1, y1, x2, y2, score, class_index] = row;
  constexpr float kRoundedOne = 1.01F;
  if (score > kRoundedOne) fail("the output holds a score of {:.4g}, so it is not that of a plain detector", score);
  if (class_index < 0 || class_index >= class_count) {
    fail("the output holds class {}, but there are {} labels", class_index, class_count);
  }
  return {{x1, y1, x2, y2}, static_cast<int>(class_index), score};
}

}  // namespace

Postprocessor::Postprocessor(std::shared_ptr<Device> device, Head head, bool agnostic_nms)
    : device_(std::move(device)),
      head_(std::move(head)),
      rule_{head_.confidence, head_.iou, agnostic_nms},
      rows_(device_->allocate_mirrored(kRowsBytes)) {
  detections_.reserve(kMaxDetections);
}

void Postprocessor::bind(const std::vector<Port>& outputs, std::span<const Address> addresses) {
  if (!decoder_ || !std::ranges::equal(outputs, planned_for_, {}, &Port::type, &Port::type)) {
    decoder_.emplace(graph_for(outputs), device_);
    planned_for_ = outputs;
  }
  decoder_->bind(addresses, {&rows_->on_device()});
}

const std::vector<Detection>& Postprocessor::run(Stream& stream, const Placement& placement) {
  decoder_->launch(stream);
  rows_->start_download(stream, kRowsBytes);
  stream.synchronise();

  const auto* rows = reinterpret_cast<const DetectionRow*>(rows_->on_host().data());
  detections_.clear();
  for (const DetectionRow& row : std::span(rows + 1, static_cast<size_t>(rows[0][0]))) {
    Detection& detection = detections_.emplace_back(checked(row, head_.class_count));
    detection.box = placement.to_image(detection.box);
  }
  return detections_;
}

Graph Postprocessor::graph_for(const std::vector<Port>& outputs) const {
  Graph graph;
  std::vector<Value> first_items;
  for (const auto& [name, type] : outputs) {
    const TensorType item{type.dtype, {type.shape.begin() + 1, type.shape.end()}};
    first_items.push_back(cast(add_input(graph, name, item), DType::f32));
  }
  const auto [boxes, scores, classes, form] = head_.decode(first_items, head_.confidence);
  graph.outputs = {{"detections", make_node(Nms{rule_, kMaxDetections, form}, {boxes, scores, classes})}};
  return graph;
}

}  // namespace anyfer
