// DETR: logits [N, queries, classes + 1] for a softmax whose last class is "no object", and boxes [N, queries, 4] as
// centre x, centre y, width and height in fractions of the input.

#include "core/error.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

constexpr int kCocoCategoryIds = 91;
constexpr InputConvention kImageNet{
    .fit = Fit::stretch, .mean = {123.675F, 116.28F, 103.53F}, .deviation = {58.395F, 57.12F, 57.375F}};

Candidates decode(const Value& logits, const Value& boxes, Size input) {
  const auto width = static_cast<float>(input.width), height = static_cast<float>(input.height);
  return with_best_class(boxes * constant(Tensor::from_floats({4}, {width, height, width, height})),
                         columns_of(softmax(logits, 1), 0, logits.shape()[1] - 1));
}

/// RT-DETR and other descendants have outputs of the same form, but a sigmoid per class and no "no object".
/// Only the number of classes tells them apart.
void require_no_object_class(int64_t columns, size_t label_count) {
  if (columns == kCocoCategoryIds + 1 || (label_count > 0 && columns == label_count + 1)) return;
  fail(
      "the model has {} logits per box and {} labels, but DETR needs a label for all but the last; "
      "models scored by a sigmoid, such as RT-DETR, are not supported",
      columns, label_count);
}

}  // namespace

std::optional<Head> recognise_detr(const Signature& signature) {
  const std::vector<Port>& outputs = signature.outputs;
  if (outputs.size() != 2 || outputs[0].type.rank() != 3 || outputs[1].type.rank() != 3) return {};
  // With three classes, both have one shape.
  const bool boxes_come_first = outputs[1].type.shape[2] != 4 || outputs[0].name.find("box") != std::string::npos;
  const size_t logits = boxes_come_first ? 1 : 0, boxes = 1 - logits;
  const Shape& shape = outputs[logits].type.shape;
  if (outputs[boxes].type.shape != Shape{shape[0], shape[1], 4}) return {};
  require_no_object_class(shape[2], signature.label_count);
  return Head{
      .family = "DETR",
      .class_count = static_cast<int>(shape[2] - 1),
      .convention = kImageNet,
      .confidence = 0.9F,  // Below this come duplicates whose scores swing with the smallest change of the input.
      .decode = [logits, boxes, input = signature.input](
                    std::span<const Value> values,
                    float /*confidence*/) { return decode(values[logits], values[boxes], input); },
  };
}

}  // namespace anyfer
