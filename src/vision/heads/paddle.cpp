// PaddleDetection's exports. With NMS, the outputs are [boxes, 6] of a class, a score, x1, y1, x2 and y2, and the
// number of boxes [N]. Without it, they are boxes beside scores. The file does not tell how its input is normalised, so
// the head must be named.

#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

std::optional<Head> read_rows_after_nms(const Signature& signature) {
  constexpr int kColumns = 6;
  const size_t table = signature.outputs[0].type.rank() == 2 ? 0 : 1;
  const Shape& shape = signature.outputs[table].type.shape;
  const TensorType& counts = signature.outputs[1 - table].type;
  if (shape.size() != 2 || shape[1] != kColumns || is_float(counts.dtype) || counts.shape != Shape{1}) return {};
  const auto decode = [table](std::span<const Value> outputs) {
    const Value& rows = outputs[table];
    return Candidates{columns_of(rows, 2, 4), column_of(rows, 1), column_of(rows, 0), {}, BoxForm::corners};
  };
  return Head{.class_count = signature.chosen_class_count(), .is_unproven = true, .decode = decode};
}

}  // namespace

std::optional<Head> recognise_paddle(const Signature& signature) {
  if (!signature.options.head || signature.outputs.size() != 2) return {};
  std::optional<Head> head = read_rows_after_nms(signature);
  if (!head && (signature.has_scale_factor || !signature.needs_proof)) head = recognise_boxes_and_scores(signature);
  if (!head) return {};
  head->name = *signature.options.head;
  head->convention = head->name == "pp-yoloe" ? kImageNet : InputConvention{.fit = Fit::stretch};
  head->convention.is_cubic = true;
  head->is_multi_label = true;
  head->confidence = 0.5F;
  return head;
}

}  // namespace anyfer
