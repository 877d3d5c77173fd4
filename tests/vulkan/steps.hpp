#pragma once

#include "graph/step.hpp"

namespace anyfer::vulkan {

/// A convolution of a square, channels-last image that is padded to keep its size at stride 1. Its weights are zero.
Step conv_step(Precision precision, Shape input, int64_t outputs, int64_t window, int64_t stride = 1,
               int64_t groups = 1);
/// The convolution as an integer one.
Step in_bytes(Step step);

/// The self-test's steps, and convolutions from the smallest to the largest that networks have.
std::vector<Step> varied_steps();

}  // namespace anyfer::vulkan
