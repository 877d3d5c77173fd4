#include "backends/cpu/simd/routines.hpp"

#include <gtest/gtest.h>

#include <cfloat>

#include "core/tensor.hpp"

namespace anyfer::cpu {
namespace {

/// Both signs of every magnitude, a fine sweep of the range in which activations bend, and the special values.
std::vector<float> arguments() {
  std::vector<float> values{0, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX};
  for (int i = -1000; i < 1000; ++i) values.insert(values.end(), {std::exp2(i * 0.12F), -std::exp2(i * 0.12F)});
  for (int i = -11000; i < 11000; ++i) values.push_back(i * 0.01F);
  values.resize(round_up(values.size(), kMaxLanes));
  return values;
}

/// The error may be `relative` times the exact value, plus `absolute`.
void expect_accurate(ScalarOp op, double relative, double absolute) {
  const std::vector<float> values = arguments();
  const Tensor x = Tensor::from_floats({std::ssize(values)}, values);
  for (const Routines* simd : supported_routines()) {
    Tensor y(x.type());
    simd->apply({op}, x.values<float>().data(), x.values<float>().data(), y.values<float>().data(), x.count());
    for (int64_t i = 0; i < x.count(); ++i) {
      const double expected = evaluate_float(op, values[i], 0), actual = y.values<float>()[i];
      const bool agrees = std::isfinite(expected)
                              ? std::abs(actual - expected) <= relative * std::abs(expected) + absolute
                              : actual == expected || (std::isnan(actual) && std::isnan(expected));
      ASSERT_TRUE(agrees) << simd->name << " gives " << actual << " for " << values[i] << ", not " << expected;
    }
  }
}

// Rounding x * log2(e) costs up to 6e-6 of the result at the ends of the range.
TEST(Routines, Exponential) { expect_accurate(ScalarOp::exp, 6e-6, 1e-44); }
TEST(Routines, Sigmoid) { expect_accurate(ScalarOp::sigmoid, 5e-7, 1e-8); }
TEST(Routines, Silu) { expect_accurate(ScalarOp::silu, 5e-7, 1e-7); }
TEST(Routines, Gelu) { expect_accurate(ScalarOp::gelu, 5e-7, 5e-7); }
TEST(Routines, TanhKeepsItsDigitsNearZero) { expect_accurate(ScalarOp::tanh, 5e-6, 0); }
TEST(Routines, ErfKeepsItsDigitsNearZero) { expect_accurate(ScalarOp::erf, 5e-6, 0); }
TEST(Routines, Logarithm) { expect_accurate(ScalarOp::log, 5e-7, 0); }
TEST(Routines, SineOfAnyAngle) { expect_accurate(ScalarOp::sin, 5e-7, 1e-8); }
TEST(Routines, CosineOfAnyAngle) { expect_accurate(ScalarOp::cos, 5e-7, 1e-8); }

TEST(Routines, EveryHalfSurvivesWideningAndNarrowing) {
  Tensor halves({DType::f16, {1 << 16}});
  for (int bits = 0; bits < halves.count(); ++bits) halves.values<uint16_t>()[bits] = bits;
  for (const Routines* simd : supported_routines()) {
    Tensor floats({DType::f32, halves.shape()}), again(halves.type());
    simd->widen(halves.values<uint16_t>().data(), floats.values<float>().data(), halves.count());
    simd->narrow(floats.values<float>().data(), again.values<uint16_t>().data(), halves.count());
    for (int bits = 0; bits < halves.count(); ++bits) {
      const auto expected = static_cast<float>(halves.values<Half>()[bits]);
      for (const float actual : {floats.values<float>()[bits], static_cast<float>(again.values<Half>()[bits])}) {
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected) << simd->name << ": " << bits;
      }
    }
  }
}

}  // namespace
}  // namespace anyfer::cpu
