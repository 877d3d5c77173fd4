#include "graph/primitives/nms.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/primitives/top_k.hpp"

namespace anyfer {

TensorType Nms::infer(InputTypes inputs) const {
  const TensorType &corners = inputs[0], &scores = inputs[1], &classes = inputs[2];
  if (!is_float(corners.dtype) || !is_float(scores.dtype) || scores.rank() != 1 ||
      corners.shape != Shape{scores.shape[0], 4} || classes != TensorType{DType::i64, scores.shape}) {
    fail("{}, {} and {} are not boxes, scores and classes", to_string(corners), to_string(scores), to_string(classes));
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
    const float* corners = &inputs[0].values<float>()[4 * i];
    const Detection candidate{{corners[0], corners[1], corners[2], corners[3]},
                              static_cast<int>(inputs[2].values<int64_t>()[i]),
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
