#include "backends/half_weights.hpp"

#include <cmath>
#include <utility>
#include <vector>

namespace anyfer {
namespace {

constexpr int64_t kLongestFilter = 256;
constexpr int kMostTurns = 6;
/// What a weight's own squared error counts, beside that of the filter's sum.
constexpr float kOwnShare = 0.1F;

}  // namespace

Tensor balanced_halves(const Tensor& weights) {
  Tensor halves = weights.converted(DType::f16);
  const int64_t depth = weights.count() / weights.shape()[0];
  if (depth > kLongestFilter) return halves;
  const std::span<const float> exact = weights.values<float>();
  const Tensor nearest = halves.converted(DType::f32);

  // The f16 on the other side of each weight. Their bits count the magnitudes.
  Tensor others(halves.type());
  for (int64_t i = 0; i < weights.count(); ++i) {
    const float size = std::abs(exact[i]), rounded = std::abs(nearest.values<float>()[i]);
    others.values<uint16_t>()[i] = halves.values<uint16_t>()[i] + int{size > rounded} - int{size < rounded};
  }
  const Tensor other_numbers = others.converted(DType::f32);

  std::vector<float> changes(depth), costs(depth);
  for (int64_t first = 0; first < weights.count(); first += depth) {
    float sum = 0;  // Of the errors. With a weight beyond f16 it is not finite, and no turn gains.
    for (int64_t i = 0; i < depth; ++i) {
      const float error = nearest.values<float>()[first + i] - exact[first + i];
      const float other = other_numbers.values<float>()[first + i] - exact[first + i];
      sum += error;
      changes[i] = other - error;
      costs[i] = changes[i] * changes[i] + kOwnShare * (other * other - error * error);
    }
    for (int turn = 0; turn < kMostTurns && std::isfinite(sum); ++turn) {
      int64_t best = -1;
      float least = 0;
      for (int64_t i = 0; i < depth; ++i) {
        if (const float loss = costs[i] + 2 * sum * changes[i]; loss < least) least = loss, best = i;
      }
      if (best < 0) break;
      halves.values<uint16_t>()[first + best] = others.values<uint16_t>()[first + best];
      sum += std::exchange(changes[best], 0);
    }
  }
  return halves;
}

}  // namespace anyfer
