#include "passes/integer_scales.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace anyfer {
namespace {

/// The largest scale of which all the weights are whole multiples, that with zero span at most 255. Formats spell
/// quantised weights in many ways, and all have been folded into floats, so it is found from those.
std::optional<float> scale_of_filter(std::span<const float> filter) {
  constexpr float kSlack = 1e-4F;  // In units of the scale: a few roundings of an f32 as large as 255.
  float low = 0, high = 0;
  for (const float weight : filter) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  const float largest = std::max(high, -low);
  const auto divides = [&](int steps) {
    const float factor = largest == 0 ? 0 : steps / largest;
    return (high - low) * factor < UINT8_MAX + 0.5F &&
           std::ranges::all_of(
               filter,
               [&](float weight) {
                 constexpr float kRounder = 0x1.8p23F;
                 return std::abs(weight * factor - (weight * factor + kRounder - kRounder)) <= kSlack;
               });
  };
  for (int steps = 1; steps <= UINT8_MAX; ++steps) {
    if (divides(steps)) return largest / steps;
  }
  return std::nullopt;
}

Tensor scales_of(const Tensor& weights) {
  const int64_t outputs = weights.shape()[0], depth = weights.count() / outputs;
  Tensor scales({DType::f32, {outputs}});
  for (int64_t channel = 0; channel < outputs; ++channel) {
    const std::optional<float> scale = scale_of_filter(weights.values<float>().subspan(channel * depth, depth));
    if (!scale) return {};
    scales.values<float>()[channel] = *scale;
  }
  weights.forget_elements();  // Or the host would hold every layer's as floats until they are packed.
  return scales;
}

}  // namespace

Tensor integer_scales(const Tensor& weights) {
  return weights.summary("scales", [&] { return scales_of(weights); });
}

}  // namespace anyfer
