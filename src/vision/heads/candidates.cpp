#include "vision/heads/candidates.hpp"

namespace anyfer {

Candidates with_best_class(const Value& boxes, const Value& class_scores, const Value& objectness, float confidence) {
  const Value weights = objectness ? objectness : broadcast(scalar(1), {boxes.shape()[0]});
  const Value best = transpose(make_node(BestClass{confidence}, {class_scores, weights}), {1, 0});
  return {boxes, column_of(best, 0), column_of(best, 1)};
}

}  // namespace anyfer
