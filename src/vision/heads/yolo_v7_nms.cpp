// YOLOv7 as its authors export it with --end2end for ONNX Runtime: [boxes, 7], with as many rows as passed its NMS. A
// row is the image's index, x1, y1, x2 and y2 in pixels, a class and a score.

#include "vision/heads/head.hpp"

namespace anyfer {

std::optional<Head> recognise_yolo_v7_nms(const Signature& signature) {
  constexpr int kColumns = 7, kClass = 5, kScore = 6;
  const Shape& shape = signature.outputs[0].type.shape;
  if (signature.outputs.size() != 1 || shape.size() != 2 || shape[1] != kColumns) return {};
  // The signature is that of a blank image. A classifier of seven classes has a row for that too.
  if (!signature.options.head && shape[0] > 0) return {};
  const auto decode = [](std::span<const Value> outputs) {
    const Value& rows = outputs[0];
    return Candidates{columns_of(rows, 1, 4), column_of(rows, kScore), column_of(rows, kClass), {}, BoxForm::corners};
  };
  return Head{.class_count = signature.class_count_or(kCocoClasses), .decode = decode};
}

}  // namespace anyfer
