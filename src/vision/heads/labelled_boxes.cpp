// Exports that hold their own postprocessing, such as those of RT-DETR's and D-FINE's authors and of torchvision: three
// outputs named boxes, scores and labels. A box is x1, y1, x2 and y2 in pixels.

#include <algorithm>

#include "vision/heads/head.hpp"

namespace anyfer {

std::optional<Head> recognise_labelled_boxes(const Signature& signature) {
  constexpr int kCocoCategoryIds = 91;
  const std::vector<Port>& outputs = signature.outputs;
  const auto index_of = [&](const char* name) {
    return std::ranges::find(outputs, name, &Port::name) - outputs.begin();
  };
  const int64_t boxes = index_of("boxes"), scores = index_of("scores"), labels = index_of("labels");
  if (outputs.size() != 3 || std::max({boxes, scores, labels}) == 3) return {};
  const TensorType& type = outputs[boxes].type;
  if (type.rank() < 2 || type.shape.back() != 4) return {};

  const auto decode = [=](std::span<const Value> values) {
    const Value rows = rows_of(values[boxes]);
    const Shape column{rows.shape()[0]};
    return Candidates{rows, reshape(values[scores], column), reshape(values[labels], column), {}, BoxForm::corners};
  };
  // torchvision's outputs have no axis for the batch, and its classes are COCO's category ids.
  const int usual_count = type.rank() == 2 ? kCocoCategoryIds : kCocoClasses;
  return Head{.class_count = signature.class_count_or(usual_count),
              .convention = {.fit = Fit::stretch},
              .confidence = 0.5F,
              .decode = decode};
}

}  // namespace anyfer
