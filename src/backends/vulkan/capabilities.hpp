#pragma once

// What a driver says of a device, and what follows from it.

#include <string>

#include "backends/device.hpp"
#include "backends/vulkan/api.hpp"
#include "backends/vulkan/limits.hpp"

namespace anyfer::vulkan {

/// Those of an extension that the device lacks are zero, and no pNext is valid.
struct Capabilities {
  VkPhysicalDevice device = nullptr;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceVulkan11Properties properties11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in
  VkPhysicalDeviceVulkan12Properties properties12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceFeatures features{};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroup_control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  std::vector<VkCooperativeMatrixPropertiesKHR> matrix_shapes;
  bool has_dots = false, accelerates_dots = false;  ///< Of four signed bytes, packed in a word.
  VkPhysicalDeviceMemoryProperties memory{};
  bool has_memory_budget = false;
  int compute_units = 0;   ///< Zero where the driver does not say.
  int unit_subgroups = 0;  ///< How many a unit holds, where NVIDIA's driver says.

  std::string card() const { return {std::begin(properties11.deviceUUID), std::end(properties11.deviceUUID)}; }
  bool is_intel() const { return properties.vendorID == 0x8086; }
  bool is_nvidia() const { return properties.vendorID == 0x10DE; }
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool is_dozen() const { return properties12.driverID == VK_DRIVER_ID_MESA_DOZEN; }
  /// Whether its speed has to be found by timing.
  bool hides_size() const { return compute_units == 0 && !is_software(); }
  bool shares_ram() const { return is_software() || properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU; }
};

/// Every device: discrete GPUs, then integrated ones, then software. Fails with the reason where there is none.
std::vector<Capabilities> find_devices();

/// The words of ANYFER_VULKAN.
struct Switches {
  bool no_matrices = false, no_f16 = false, no_dots = false, staged = false, specialised = false, general = false;
  bool least = false, few_registers = false, one_queue = false;

  static Switches parse(std::string_view words);
  static Switches from_environment();
};

/// Fails, naming what is missing, on a device that cannot run the kernels.
Limits limits_of(const Capabilities& device, const Switches& switches = {});

/// For a device that has proved `speed` times as fast as `limits` say.
Limits rescaled(Limits limits, const Capabilities& device, double speed);

/// The id is left empty.
DeviceInfo describe(const Capabilities& device, const Limits& limits);

}  // namespace anyfer::vulkan
