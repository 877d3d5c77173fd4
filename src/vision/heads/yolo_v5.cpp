// YOLOv5: [N, 3 * cells, 5 + classes]. A row is centre x, centre y, width and height in pixels, objectness and scores.

#include <algorithm>

#include "vision/heads/grid.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

constexpr int kAnchorsPerCell = 3;

Candidates decode(std::span<const Value> outputs, float confidence) {
  const Value& rows = outputs[0];
  return with_objectness(columns_of(rows, 0, 4), rows, confidence);
}

}  // namespace

std::optional<Head> recognise_yolo_v5(const Signature& signature) {
  // Older exports add each level's raw map, of rank 5. The prototypes of a segmentation model have rank 4.
  const auto is_raw_map = [](const Port& output) { return output.type.rank() == 5; };
  if (signature.outputs.empty() || !std::ranges::all_of(std::span(signature.outputs).subspan(1), is_raw_map)) return {};
  const Shape& shape = signature.outputs[0].type.shape;
  if (shape.size() != 3 || shape[2] <= kFirstClass || shape[1] % kAnchorsPerCell != 0) return {};
  if (find_pyramid(signature.input, shape[1] / kAnchorsPerCell).empty()) return {};
  return Head{
      .family = "YOLOv5", .class_count = static_cast<int>(shape[2] - kFirstClass), .iou = 0.45F, .decode = decode};
}

}  // namespace anyfer
