#include "backends/half_weights.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "support/tensors.hpp"

namespace anyfer {
namespace {

/// The root mean square of each filter's summed error. It also checks that no weight moves by a whole step of f16.
double drift_of(const Tensor& weights, const Tensor& halves) {
  const std::vector<float> exact = weights.to_floats(), rounded = halves.to_floats();
  const size_t filters = weights.shape()[0], depth = exact.size() / filters;
  double squares = 0;
  for (size_t first = 0; first < exact.size(); first += depth) {
    double sum = 0;
    for (size_t i = first; i < first + depth; ++i) {
      EXPECT_LE(std::abs(rounded[i] - exact[i]), std::abs(exact[i]) * 0x1p-10 + 0x1p-24);
      sum += rounded[i] - exact[i];
    }
    squares += sum * sum;
  }
  return std::sqrt(squares / static_cast<double>(filters));
}

TEST(HalfWeights, AFiltersErrorsCancel) {
  const Tensor weights = testing::random_tensor({DType::f32, {64, 16, 3, 3}}, 1);
  EXPECT_LT(drift_of(weights, balanced_halves(weights)), drift_of(weights, weights.converted(DType::f16)) / 5);
}

TEST(HalfWeights, ThoseThatF16HoldsOrCannotHoldAreAsEver) {
  const Tensor weights = Tensor::from_floats({2, 4, 1, 1}, {0, -0.5F, 3, 65510, 1e6F, 0, 1, -2});
  EXPECT_EQ(balanced_halves(weights).to_floats(), (std::vector<float>{0, -0.5F, 3, 65504, INFINITY, 0, 1, -2}));
}

}  // namespace
}  // namespace anyfer
