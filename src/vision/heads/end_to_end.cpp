// YOLOv10, YOLO26 and exports with nms=True: [N, boxes, 6]. A row is x1, y1, x2 and y2 in pixels, a score and a class.

#include "core/error.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

constexpr int kColumns = 6, kScore = 4, kClass = 5, kCocoClasses = 80;

Candidates decode(std::span<const Value> outputs, float /*confidence*/) {
  return {columns_of(outputs[0], 0, 4), column_of(outputs[0], kScore), column_of(outputs[0], kClass), BoxForm::corners};
}

}  // namespace

std::optional<Head> recognise_end_to_end(const Signature& signature) {
  // Other families have this shape too, with other columns, so only the metadata can tell.
  const auto value = [&](const char* key) {
    return signature.metadata.contains(key) ? signature.metadata.at(key) : "";
  };
  if (value("end2end") != "True" && value("args").find("'nms': True") == std::string::npos) return {};
  const Shape& shape = signature.outputs[0].type.shape;
  if (signature.outputs.size() != 1 || shape.size() != 3 || shape[2] != kColumns || value("head") == "RTDETRDecoder") {
    fail("of end-to-end exports, only YOLO's with one output of [N, boxes, 6] are supported");
  }
  const int class_count = signature.label_count > 0 ? static_cast<int>(signature.label_count) : kCocoClasses;
  return Head{.family = "end-to-end YOLO", .class_count = class_count, .decode = decode};
}

}  // namespace anyfer
