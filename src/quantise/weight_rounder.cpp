#include "quantise/weight_rounder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace anyfer {
namespace {

constexpr int64_t kMostBlockWeights = 144;  ///< Larger blocks gain a small detector nothing.

/// In place, in the lower half. It becomes the identity if it is not positive definite, as for a constant input.
void cholesky(std::vector<float>& matrix, int64_t size) {
  for (int64_t row = 0; row < size; ++row) {
    float* own = &matrix[row * size];
    for (int64_t column = 0; column <= row; ++column) {
      const float* other = &matrix[column * size];
      const double rest = own[column] - std::inner_product(own, own + column, other, 0.0);
      own[column] = static_cast<float>(column < row ? rest / other[column] : std::sqrt(rest));
    }
    if (std::isnormal(own[row])) continue;
    for (int64_t place = 0; place < size * size; ++place) matrix[place] = place % (size + 1) == 0 ? 1 : 0;
    return;
  }
}

}  // namespace

void WeightRounder::observe(const ProductLayer& product, const Tensor& input, int64_t windows) {
  const Shape &shape = input.shape(), &filters = product.weights.shape();
  const int64_t channels = shape[product.channel_axis], depth = product.weights.count() / product.outputs();
  const int64_t taps = depth * product.groups / channels, window_width = filters.size() > 2 ? filters.back() : 1;
  const int64_t pixels = element_count({shape.begin() + product.channel_axis + 1, shape.end()});
  const int64_t width = filters.size() > 2 ? shape.back() : 1, height = pixels / width;
  if (blocks_.empty()) {
    group_blocks_ = ceil_div(depth, kMostBlockWeights);
    for (int64_t block = 0; block < product.groups * group_blocks_; ++block) {
      const int64_t first = block % group_blocks_ * kMostBlockWeights,
                    size = std::min(kMostBlockWeights, depth - first);
      blocks_.push_back(
          {block / group_blocks_ * depth + first, size, std::vector<float>(size), std::vector<float>(size * size)});
    }
  }

  const auto below = [&](int64_t count) { return static_cast<int64_t>(random_() % std::max<int64_t>(count, 1)); };
  std::vector<float> window(channels * taps);
  for (int64_t left = std::min(windows, input.count() / channels); left > 0; --left, ++windows_) {
    const float* image = &input.values<float>()[below(input.count() / (channels * pixels)) * channels * pixels];
    const int64_t top = below(height - taps / window_width + 1), start = below(width - window_width + 1);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = top + tap / window_width, x = start + tap % window_width;
      for (int64_t channel = 0; channel < channels; ++channel)
        window[channel * taps + tap] = y < height && x < width ? image[channel * pixels + y * width + x] : 0;
    }
    for (auto& [first, size, sums, matrix] : blocks_) {
      const float* x = &window[first];
      for (int64_t row = 0; row < size; ++row) {
        sums[row] += x[row];
        float* products = &matrix[row * size];
        std::transform(x, x + row + 1, products, products,
                       [own = x[row]](float other, float sum) { return sum + own * other; });
      }
    }
  }
}

void WeightRounder::factorise(bool has_bias) {
  const auto count = static_cast<float>(windows_);
  for (auto& [first, size, sums, matrix] : blocks_) {
    float trace = 0;
    for (int64_t row = 0; row < size; ++row) {
      for (int64_t column = 0; has_bias && column <= row; ++column)
        matrix[row * size + column] -= sums[row] * sums[column] / count;
      trace += matrix[row * (size + 1)];
    }
    // The fewer the windows, the less their covariance is trusted.
    const float damping = trace * (0.01F / static_cast<float>(size) + 0.25F / count);
    for (int64_t row = 0; row < size; ++row) matrix[row * (size + 1)] += damping;
    cholesky(matrix, size);
  }
}

// With the covariance L L^T, errors e cost |e L|^2. Term i of that has only the errors from i on, so going backwards
// each weight can make its own term least.
void WeightRounder::round(std::span<double> filter, int64_t group) const {
  std::vector<double> carried;
  for (const Block& block : std::span(blocks_).subspan(group * group_blocks_, group_blocks_)) {
    carried.assign(block.size, 0);
    for (int64_t i = block.size - 1; i >= 0; --i) {
      double& weight = filter[block.first % std::ssize(filter) + i];
      const float* factors = &block.matrix[i * block.size];
      const double whole = std::clamp<double>(std::rint(weight + carried[i] / factors[i]), -INT8_MAX, INT8_MAX);
      for (int64_t j = 0; j < i; ++j) carried[j] += (weight - whole) * factors[j];
      weight = whole;
    }
  }
}

}  // namespace anyfer
