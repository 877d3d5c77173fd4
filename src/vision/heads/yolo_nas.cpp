// YOLO-NAS as super-gradients exports it: counted boxes, rows of seven, or boxes beside scores. The names of the
// outputs tell that exporter.

#include <algorithm>

#include "vision/heads/head.hpp"

namespace anyfer {

std::optional<Head> recognise_yolo_nas(const Signature& signature) {
  constexpr std::string_view kOwnNames[] = {"graph2_pred_boxes", "graph2_flat_predictions", "pre_nms_bboxes_xyxy"};
  const bool is_users_word = signature.options.head && !signature.needs_proof;
  const auto is_own = [&](const Port& output) { return std::ranges::count(kOwnNames, output.name) > 0; };
  if (!is_users_word && std::ranges::none_of(signature.outputs, is_own)) return {};
  for (const auto recognise : {recognise_counted_boxes, recognise_yolo_v7_nms, recognise_boxes_and_scores}) {
    std::optional<Head> head = recognise(signature);
    if (!head) continue;
    // Its tools scale a photo to 636 pixels and pad it to 640. They define no such border for another size.
    if (signature.input == Size{640, 640}) head->convention.border = 2;
    return head;
  }
  return {};
}

}  // namespace anyfer
