// YOLOv5 and v7: [N, 3 * cells, 5 + classes + extras]. A row is centre x, centre y, width and height in pixels,
// objectness, scores, and the numbers of the task. YOLOv6 has the same rows, but one for each cell.

#include "vision/heads/grid.hpp"
#include "vision/heads/yolo_layout.hpp"

namespace anyfer {

std::optional<Head> recognise_yolo_v5(const Signature& signature) {
  constexpr int kAnchorsPerCell = 3;
  const std::optional<YoloLayout> layout = find_yolo_layout(signature);
  if (!layout) return {};
  const int64_t count = layout->shape[1];
  const bool has_anchors =
      count % kAnchorsPerCell == 0 && !find_pyramid(signature.input, count / kAnchorsPerCell).empty();
  const int classes = static_cast<int>(layout->shape[2]) - kFirstClass - layout->extras;
  if (classes < 1 || (!signature.options.head && !has_anchors)) return {};
  const auto decode = [=](std::span<const Value> outputs) {
    const Value rows = rows_of(outputs[layout->output]);
    return layout->with_extras(with_objectness(columns_of(rows, 0, 4), rows, classes), rows, outputs);
  };
  return Head{.task = layout->task,
              .class_count = classes,
              .keypoint_shape = layout->keypoint_shape,
              .iou = 0.45F,
              .decode = decode};
}

}  // namespace anyfer
