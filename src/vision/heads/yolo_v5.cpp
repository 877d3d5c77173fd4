// YOLOv5: [N, 3 * cells, 5 + classes]. A row is centre x, centre y, width and height in pixels, objectness and scores.

#include <algorithm>

#include "vision/heads/grid.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

constexpr int kAnchorsPerCell = 3;

std::vector<Detection> decode(std::span<const Tensor> outputs, float confidence) {
  const int64_t rows = outputs[0].shape()[1], columns = outputs[0].shape()[2];
  std::vector<Detection> candidates;
  for (int64_t index = 0; index < rows; ++index) {
    const float* row = &outputs[0].values<float>()[index * columns];
    if (row[kObjectness] <= confidence) continue;
    Detection best = best_of_row(row, columns - kFirstClass);
    if (best.score <= confidence) continue;
    best.box = Box::around(row[0], row[1], row[2], row[3]);
    candidates.push_back(best);
  }
  return candidates;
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
