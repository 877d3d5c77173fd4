#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "core/tensor.hpp"

namespace anyfer::testing {

/// Seeded values: floats uniform in [-scale, scale], integers in [-9, 9] as their type wraps them.
Tensor random_tensor(const TensorType& type, unsigned seed, float scale = 1);

/// Succeeds if the types agree, integers are equal, and each float is within tolerance * (1 + |expected|).
::testing::AssertionResult tensors_near(const Tensor& actual, const Tensor& expected, double tolerance);

/// The message of the Error that `work` throws, or "no error".
std::string error_of(const std::function<void()>& work);

}  // namespace anyfer::testing
