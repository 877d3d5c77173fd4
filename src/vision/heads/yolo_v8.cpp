// YOLOv8 and YOLO11: [N, 4 + classes, cells]. A column is centre x, centre y, width and height in pixels, and scores.

#include "vision/heads/grid.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

constexpr int kBoxRows = 4;

std::vector<Detection> decode(std::span<const Tensor> outputs, float confidence) {
  const int64_t class_count = outputs[0].shape()[1] - kBoxRows, cells = outputs[0].shape()[2];
  const auto row = [&](int64_t index) { return &outputs[0].values<float>()[index * cells]; };

  // Class by class, to read memory in its order.
  std::vector<float> best_scores(row(kBoxRows), row(kBoxRows) + cells);
  std::vector<int> best_classes(cells, 0);
  for (int class_index = 1; class_index < class_count; ++class_index) {
    const float* scores = row(kBoxRows + class_index);
    for (int64_t cell = 0; cell < cells; ++cell) {
      if (scores[cell] > best_scores[cell]) {
        best_scores[cell] = scores[cell];
        best_classes[cell] = class_index;
      }
    }
  }

  std::vector<Detection> candidates;
  for (int64_t cell = 0; cell < cells; ++cell) {
    if (best_scores[cell] <= confidence) continue;
    const Box box = Box::around(row(0)[cell], row(1)[cell], row(2)[cell], row(3)[cell]);
    candidates.push_back({box, best_classes[cell], best_scores[cell]});
  }
  return candidates;
}

}  // namespace

std::optional<Head> recognise_yolo_v8(const Signature& signature) {
  if (signature.outputs.size() != 1) return {};
  const Shape& shape = signature.outputs[0].type.shape;
  if (shape.size() != 3 || shape[1] <= kBoxRows || find_pyramid(signature.input, shape[2]).empty()) return {};
  return Head{
      .family = "YOLOv8/11", .class_count = static_cast<int>(shape[1] - kBoxRows), .iou = 0.7F, .decode = decode};
}

}  // namespace anyfer
