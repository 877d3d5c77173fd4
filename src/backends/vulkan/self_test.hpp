#pragma once

// Drivers do miscompile, so kernels are compared with the primitives' references before they are trusted.

#include "backends/vulkan/vulkan_device.hpp"

namespace anyfer::vulkan {

/// Runs a small step of every kind on the device: with each of its candidates if `is_thorough`, and else with the most
/// likely one of each family, which is the first word of a candidate's name. The results are sorted by family.
std::vector<FamilyResult> run_self_test(const std::shared_ptr<Device>& device, bool is_thorough);

}  // namespace anyfer::vulkan
