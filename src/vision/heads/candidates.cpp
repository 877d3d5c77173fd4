#include "vision/heads/candidates.hpp"

namespace anyfer {

Value with_nan_of(const Value& value, const Value& witness) {
  return pointwise(ScalarOp::min, {pointwise(ScalarOp::max, {witness, value}), value});  // Both pass NaN on.
}

Candidates with_best_class(const Value& centres, const Value& sizes, const Value& class_scores) {
  const int64_t count = centres.shape()[0];
  const Value towards_corners = constant(Tensor::from_floats({2, 1}, {-0.5F, 0.5F}));
  const Value corners = reshape(centres, {count, 1, 2}) + reshape(sizes, {count, 1, 2}) * towards_corners;
  const auto over_classes = [&](Reduce::Kind kind) { return reshape(reduce(kind, class_scores, 1), {count}); };
  // A maximum may pass over NaN, but a sum cannot.
  return {reshape(corners, {count, 4}), with_nan_of(over_classes(Reduce::Kind::max), over_classes(Reduce::Kind::sum)),
          over_classes(Reduce::Kind::argmax)};
}

}  // namespace anyfer
