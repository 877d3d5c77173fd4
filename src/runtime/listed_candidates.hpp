#pragma once

#include "backends/device.hpp"

namespace anyfer {

/// The device's candidates for each step, or only the cheapest. A GPU weighs thousands of tilings for a convolution,
/// which is most of what a new shape costs there, so several threads share the steps.
std::vector<std::vector<Candidate>> list_candidates(Device& device, std::span<const Step> steps, bool only_cheapest);

}  // namespace anyfer
