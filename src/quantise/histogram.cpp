#include "quantise/histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace anyfer {
namespace {

float centre_of(uint32_t bin) { return std::bit_cast<float>(bin << 16 | 0x8000); }

Quantisation covering(float low, float high) {
  constexpr float kLeastScale = 1e-12F;  // For a tensor that was always zero.
  const float scale = std::max((high - low) / UINT8_MAX, kLeastScale);
  return {scale, static_cast<int>(std::min<float>(std::rint(-low / scale), UINT8_MAX))};
}

}  // namespace

void Histogram::add(std::span<const float> numbers) {
  float low = lowest_, high = highest_;
  for (const float x : numbers) {
    if (x == 0) continue;  // It is exact in every range.
    ++counts_[std::bit_cast<uint32_t>(x) >> 16];
    low = std::min(low, x);
    high = std::max(high, x);
  }
  lowest_ = low;
  highest_ = high;
}

bool Histogram::is_finite() const {
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] > 0 && !std::isfinite(centre_of(bin))) return false;
  }
  return true;
}

Quantisation Histogram::least_error() const {
  // The rare large values are a detector's objects, so clipping costs more than its squares say. But a wider range
  // costs more still where SiLU's negative side already has only a few steps.
  constexpr int kFewestNegativeSteps = 8;
  constexpr double kClippingWeight = 16;
  const Quantisation plain = least_error(1);
  return plain.zero_point < kFewestNegativeSteps ? plain : least_error(kClippingWeight);
}

Quantisation Histogram::least_error(double clipping_weight) const {
  std::vector<std::pair<double, double>> bins;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] > 0) bins.emplace_back(std::clamp(centre_of(bin), lowest_, highest_), counts_[bin]);
  }
  const auto error_of = [&](const Quantisation& bytes) {
    const double low = bytes.dequantise(0), high = bytes.dequantise(UINT8_MAX);
    const double rounding = 1.0 * bytes.scale * bytes.scale / 12;
    double error = 0;
    for (const auto& [x, count] : bins) {
      const double beyond = x - std::clamp(x, low, high);
      error += count * (clipping_weight * beyond * beyond + std::min(x * x, rounding));
    }
    return error;
  };

  // Each end in turn tries shares of its extreme, while the other stays.
  constexpr int kTries = 100;
  constexpr float kShrink = 0.97F;
  float ends[] = {lowest_, highest_};
  double least = error_of(covering(lowest_, highest_));
  for (const int side : {1, 0, 1}) {
    float tried[] = {ends[0], ends[1]};
    tried[side] = side == 0 ? lowest_ : highest_;
    for (int i = 0; i < kTries; ++i, tried[side] *= kShrink) {
      const double error = error_of(covering(tried[0], tried[1]));
      if (error >= least) continue;
      least = error;
      ends[side] = tried[side];
    }
  }
  return covering(ends[0], ends[1]);
}

}  // namespace anyfer
