// YOLOv8 to YOLO12, and YOLO26 without its end-to-end branch: [N, 4 + classes + extras, cells]. A column is centre x,
// centre y, width and height in pixels, scores, and the numbers of the task.

#include "vision/heads/grid.hpp"
#include "vision/heads/yolo_layout.hpp"

namespace anyfer {

std::optional<Head> recognise_yolo_v8(const Signature& signature) {
  const std::optional<YoloLayout> layout = find_yolo_layout(signature);
  if (!layout || (!signature.options.head && find_pyramid(signature.input, layout->shape[2]).empty())) return {};
  const int classes = static_cast<int>(layout->shape[1]) - 4 - layout->extras;
  if (classes < 1) return {};
  const auto decode = [=](std::span<const Value> outputs) {
    const Value rows = transpose(rows_of(outputs[layout->output]), {1, 0});
    return layout->with_extras({columns_of(rows, 0, 4), columns_of(rows, 4, classes)}, rows, outputs);
  };
  return Head{.task = layout->task,
              .class_count = classes,
              .keypoint_shape = layout->keypoint_shape,
              .iou = 0.7F,
              .decode = decode};
}

}  // namespace anyfer
