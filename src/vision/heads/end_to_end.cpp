// YOLOv10, YOLO26 and exports with nms=True: [N, boxes, 6 + extras]. A row is x1, y1, x2 and y2 in pixels, a score, a
// class, and the numbers of the task. An oriented box has its centre and size in place of the corners.

#include "vision/heads/yolo_layout.hpp"

namespace anyfer {

std::optional<Head> recognise_end_to_end(const Signature& signature) {
  constexpr int kColumns = 6, kScore = 4, kClass = 5, kUsualRows = 300;
  const std::optional<YoloLayout> layout = find_yolo_layout(signature);
  if (!layout || layout->shape[2] != kColumns + layout->extras) return {};
  // A YOLOv5 of one class has as many columns. Early exports of YOLOv10 name only their authors and the model.
  const bool is_declared = signature.value_of("end2end") == "True" ||
                           signature.value_of("args").find("'nms': True") != std::string::npos ||
                           (signature.value_of("author") == "Ultralytics" && layout->shape[1] == kUsualRows);
  if (!signature.options.head && !is_declared) return {};
  const auto decode = [=](std::span<const Value> outputs) {
    const Value rows = rows_of(outputs[layout->output]);
    const BoxForm form = layout->task == Task::obb ? BoxForm::centre_and_size : BoxForm::corners;
    return layout->with_extras({columns_of(rows, 0, 4), column_of(rows, kScore), column_of(rows, kClass), {}, form},
                               rows, outputs);
  };
  return Head{.task = layout->task,
              .class_count = signature.class_count_or(kCocoClasses),
              .keypoint_shape = layout->keypoint_shape,
              .decode = decode};
}

}  // namespace anyfer
