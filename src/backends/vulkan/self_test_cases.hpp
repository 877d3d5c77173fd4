#pragma once

#include "graph/step.hpp"

namespace anyfer::vulkan {

/// A step whose operands each fill a storage of their own, and values for its inputs.
struct TestCase {
  Step step;
  std::vector<Tensor> inputs;
};

/// Between them they reach every family of kernels.
std::vector<TestCase> self_test_cases();

}  // namespace anyfer::vulkan
