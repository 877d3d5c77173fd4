// YOLOv8 and YOLO11: [N, 4 + classes, cells]. A column is centre x, centre y, width and height in pixels, and scores.

#include "vision/heads/grid.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

constexpr int kBoxRows = 4;

Candidates decode(std::span<const Value> outputs, float /*confidence*/) {
  const Value rows = transpose(outputs[0], {1, 0});
  return with_best_class(columns_of(rows, 0, 4), columns_of(rows, kBoxRows, rows.shape()[1] - kBoxRows));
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
