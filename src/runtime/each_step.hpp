#pragma once

#include "backends/device.hpp"

namespace anyfer {

/// Calls `work` with the index of each step. A GPU weighs thousands of tilings for a convolution, which is most of what
/// a new shape costs there, so several threads share the steps.
void for_each_step(const Device& device, std::span<const Step> steps, const std::function<void(size_t)>& work);

}  // namespace anyfer
