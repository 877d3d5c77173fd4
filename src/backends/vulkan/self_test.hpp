#pragma once

// Drivers do miscompile, so kernels are compared with the primitives' references before they are trusted.

#include <set>

#include "backends/vulkan/gpu.hpp"
#include "backends/vulkan/vulkan_device.hpp"

namespace anyfer::vulkan {

/// Runs a small step of every kind: with each of its offers if `is_thorough`, and else with the most likely one of each
/// family. What stands in for a family that fails is tested too. The results are sorted by family.
std::vector<FamilyResult> test_and_remember(const std::shared_ptr<Gpu>& gpu, bool is_thorough);

/// As remembered for this device and driver, or else from the quick test.
std::set<std::string> failed_families(const std::shared_ptr<Gpu>& gpu);

}  // namespace anyfer::vulkan
