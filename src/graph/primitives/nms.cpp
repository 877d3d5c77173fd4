#include "graph/primitives/nms.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/primitives/top_k.hpp"

namespace anyfer {

TensorType BestClass::infer(InputTypes inputs) const {
  const TensorType &scores = inputs[0], &weights = inputs[1];
  if (!is_float(scores.dtype) || !is_float(weights.dtype) || scores.rank() != 2 || scores.shape[1] == 0 ||
      weights.shape != Shape{scores.shape[0]}) {
    fail("{} and {} are not class scores and weights", to_string(scores), to_string(weights));
  }
  return {DType::f32, {2, scores.shape[0]}};
}

Tensor BestClass::reference(InputTensors inputs, const TensorType& output) const {
  const int64_t count = output.shape[1], classes = inputs[0].shape()[1];
  const std::vector<int64_t> best = TopK{1, 1}.reference(inputs, {DType::i64, {count, 1}}).to_ints();
  Tensor result(output);
  for (int64_t i = 0; i < count; ++i) {
    float& score = result.values<float>()[i] = inputs[1].values<float>()[i];
    if (score <= min_weight) continue;
    score *= inputs[0].values<float>()[i * classes + best[i]];
    result.values<float>()[count + i] = static_cast<float>(best[i]);
  }
  return result;
}

TensorType Nms::infer(InputTypes inputs) const {
  const TensorType &boxes = inputs[0], &scores = inputs[1], &classes = inputs[2];
  if (!std::ranges::all_of(inputs, is_float, &TensorType::dtype) || scores.rank() != 1 ||
      boxes.shape != Shape{scores.shape[0], 4} || classes.shape != scores.shape) {
    fail("{}, {} and {} are not boxes, scores and classes", to_string(boxes), to_string(scores), to_string(classes));
  }
  if (limit < 1 || limit > kMaxLimit) fail("cannot keep {} boxes: the limit is {}", limit, kMaxLimit);
  return {DType::f32, {1 + limit, kColumns}};
}

Tensor Nms::reference(InputTensors inputs, const TensorType& output) const {
  Tensor result(output);
  const Tensor& scores = inputs[1];
  if (scores.count() == 0) return result;

  std::vector<Detection> kept;
  for (const int64_t i : TopK{0, scores.count()}.reference({&scores, 1}, {DType::i64, scores.shape()}).to_ints()) {
    const float* box = &inputs[0].values<float>()[4 * i];
    const Detection candidate{box_from(form, box[0], box[1], box[2], box[3]), class_from(inputs[2].values<float>()[i]),
                              scores.values<float>()[i]};
    if (kept.size() == limit || !rule.admits(candidate.score)) break;
    if (std::ranges::any_of(kept, [&](const Detection& better) { return rule.suppresses(better, candidate); }))
      continue;
    kept.push_back(candidate);
    std::ranges::copy(row_of(candidate), &result.values<float>()[kept.size() * kColumns]);
  }
  result.values<float>()[0] = static_cast<float>(kept.size());
  return result;
}

}  // namespace anyfer
