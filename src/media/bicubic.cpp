#include "media/bicubic.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace anyfer {
namespace {

constexpr int kTaps = 4;

/// The source pixels along one axis that a target pixel is made from. Past an edge, they repeat the last one.
struct CubicTaps {
  std::array<int, kTaps> sources;
  std::array<float, kTaps> weights;
};

/// Keys' kernel, with OpenCV's slope at a distance of one.
double cubic_weight(double distance) {
  constexpr double kSlope = -0.75;
  if (distance <= 1) return ((kSlope + 2) * distance - (kSlope + 3)) * distance * distance + 1;
  return kSlope * (((distance - 5) * distance + 8) * distance - 4);
}

std::vector<CubicTaps> cubic_taps(int side, int scaled_side) {
  std::vector<CubicTaps> all(scaled_side);
  for (int target = 0; target < scaled_side; ++target) {
    const double centre = (target + 0.5) * side / scaled_side - 0.5;
    for (int tap = 0; tap < kTaps; ++tap) {
      const int source = static_cast<int>(std::floor(centre)) - 1 + tap;
      all[target].sources[tap] = std::clamp(source, 0, side - 1);
      all[target].weights[tap] = static_cast<float>(cubic_weight(std::abs(source - centre)));
    }
  }
  return all;
}

void blend_rows(const Image& image, const CubicTaps& taps, std::span<float> line) {
  std::array<const uint8_t*, kTaps> rows{};
  std::ranges::transform(taps.sources, rows.begin(), [&](int y) { return image.row(y); });
  const std::array<float, kTaps> weights = taps.weights;
  for (size_t i = 0; i < line.size(); ++i)
    line[i] = weights[0] * rows[0][i] + weights[1] * rows[1][i] + weights[2] * rows[2][i] + weights[3] * rows[3][i];
}

}  // namespace

Image resize_bicubically(const Image& image, Size size) {
  const std::vector<CubicTaps> columns = cubic_taps(image.width(), size.width);
  const std::vector<CubicTaps> rows = cubic_taps(image.height(), size.height);
  Image result(size.width, size.height);
  std::vector<float> line(image.row_bytes());  // It overshoots 0..255 at edges, and is clipped only at the end.
  for (int y = 0; y < size.height; ++y) {
    blend_rows(image, rows[y], line);
    uint8_t* to = result.pixel(0, y);
    for (const CubicTaps& taps : columns) {
      for (int channel = 0; channel < Image::kChannels; ++channel) {
        float sum = 0.5F;
        for (int tap = 0; tap < kTaps; ++tap)
          sum += taps.weights[tap] * line[taps.sources[tap] * Image::kChannels + channel];
        *to++ = static_cast<uint8_t>(std::clamp(static_cast<int>(sum), 0, 255));
      }
    }
  }
  return result;
}

}  // namespace anyfer
