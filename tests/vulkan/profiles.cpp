#include "profiles.hpp"

#include <nlohmann/json.hpp>

#include "support/corpus.hpp"
#include "support/scratch.hpp"

namespace anyfer::vulkan {
namespace {

using Json = nlohmann::json;

VkCooperativeMatrixPropertiesKHR f16_shape(uint32_t m, uint32_t n, uint32_t k, VkComponentTypeKHR sums) {
  return {.MSize = m,
          .NSize = n,
          .KSize = k,
          .AType = VK_COMPONENT_TYPE_FLOAT16_KHR,
          .BType = VK_COMPONENT_TYPE_FLOAT16_KHR,
          .CType = sums,
          .ResultType = sums,
          .scope = VK_SCOPE_SUBGROUP_KHR};
}

/// Profiles do not hold these lists, so they are each vendor's as its driver reports them.
std::vector<VkCooperativeMatrixPropertiesKHR> matrix_shapes_of(const Capabilities& device) {
  constexpr auto kF16 = VK_COMPONENT_TYPE_FLOAT16_KHR, kF32 = VK_COMPONENT_TYPE_FLOAT32_KHR;
  if (device.is_intel()) return {f16_shape(8, 8, 16, kF32)};
  if (device.is_software()) return {f16_shape(8, 8, 8, kF16), f16_shape(8, 8, 8, kF32)};
  if (device.is_nvidia()) return {f16_shape(16, 8, 8, kF32), f16_shape(16, 16, 16, kF32), f16_shape(16, 8, 16, kF32)};
  return {f16_shape(16, 16, 16, kF16), f16_shape(16, 16, 16, kF32)};
}

/// Most profiles leave the type out, and their names tell it.
VkPhysicalDeviceType type_of(const std::string& name) {
  if (name == "lavapipe") return VK_PHYSICAL_DEVICE_TYPE_CPU;
  return name.find("igpu") != std::string::npos ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
                                                : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

/// What the two small drivers share.
Capabilities small_driver(uint32_t vendor, uint32_t shared_bytes, uint32_t threads) {
  Capabilities device;
  device.properties = {
      .apiVersion = VK_API_VERSION_1_2, .vendorID = vendor, .deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU};
  VkPhysicalDeviceLimits& limits = device.properties.limits;
  limits.maxComputeSharedMemorySize = shared_bytes;
  limits.maxComputeWorkGroupInvocations = limits.maxComputeWorkGroupSize[0] = threads;
  limits.maxComputeWorkGroupCount[0] = 65535;
  limits.maxPushConstantsSize = 128;
  device.properties11.subgroupSupportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT;
  device.properties12.shaderRoundingModeRTEFloat16 = VK_TRUE;
  VkPhysicalDeviceVulkan12Features& features = device.features12;
  features.bufferDeviceAddress = features.timelineSemaphore = VK_TRUE;
  features.shaderSubgroupExtendedTypes = features.subgroupBroadcastDynamicId = VK_TRUE;
  device.subgroup_control.subgroupSizeControl = device.subgroup_control.computeFullSubgroups = VK_TRUE;
  device.subgroup_sizes.requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT;
  return device;
}

void set_subgroups(Capabilities& device, uint32_t least, uint32_t most) {
  device.properties11.subgroupSize = device.subgroup_sizes.minSubgroupSize = least;
  device.subgroup_sizes.maxSubgroupSize = most;
  device.subgroup_sizes.maxComputeWorkgroupSubgroups = device.properties.limits.maxComputeWorkGroupInvocations / least;
}

/// From dzn_device.c of Mesa 25.0 and 26.1, at shader model 6.6: over an Intel GPU with all that Direct3D 12 leaves
/// optional, or over an AMD GPU with none of it.
Capabilities dozen(bool has_options) {
  Capabilities device = small_driver(has_options ? 0x8086 : 0x1002, 32 << 10, 1024);
  set_subgroups(device, has_options ? 8 : 64, has_options ? 32 : 64);
  device.properties12.driverID = VK_DRIVER_ID_MESA_DOZEN;
  device.features.shaderInt64 = device.features11.storageBuffer16BitAccess = device.features12.shaderFloat16 =
      has_options;
  return device;
}

/// From v3dv_device.c of the same releases.
Capabilities raspberry_pi() {
  Capabilities device = small_driver(0x14E4, 16 << 10, 256);
  set_subgroups(device, 16, 16);
  device.features11.storageBuffer16BitAccess = device.features12.storageBuffer8BitAccess = VK_TRUE;
  device.properties12.shaderSignedZeroInfNanPreserveFloat32 = VK_TRUE;
  return device;
}

}  // namespace

Capabilities read_profile(const std::string& name) {
  if (name.starts_with("dozen")) return dozen(name == "dozen-intel");
  if (name == "v3dv") return raspberry_pi();
  const Json profile = Json::parse(testing::contents_of(testing::corpus_path("../hosts/vulkan/" + name + ".json")));
  const Json &properties = profile.at("capabilities").at("device").at("properties"),
             &features = profile.at("capabilities").at("device").at("features");
  Capabilities device;
#define READ(into, from, field) (into).field = (from).at(#field).get<decltype((into).field)>()
#define READ_FLAG(into, from, field) (into).field = (from).at(#field).get<bool>()
  const Json &basics = properties.at("VkPhysicalDeviceProperties"), &limits = basics.at("limits");
  READ(device.properties, basics, apiVersion);
  READ(device.properties, basics, vendorID);
  device.properties.deviceType = type_of(name);
  READ(device.properties.limits, limits, maxComputeSharedMemorySize);
  READ(device.properties.limits, limits, maxComputeWorkGroupInvocations);
  READ(device.properties.limits, limits, maxPushConstantsSize);
  device.properties.limits.maxComputeWorkGroupSize[0] = limits.at("maxComputeWorkGroupSize").at(0);
  device.properties.limits.maxComputeWorkGroupCount[0] = limits.at("maxComputeWorkGroupCount").at(0);
  READ(device.properties11, properties.at("VkPhysicalDeviceVulkan11Properties"), subgroupSize);
  for (const Json& operations : properties.at("VkPhysicalDeviceVulkan11Properties").at("subgroupSupportedOperations")) {
    if (operations == "VK_SUBGROUP_FEATURE_BALLOT_BIT")
      device.properties11.subgroupSupportedOperations = VK_SUBGROUP_FEATURE_BALLOT_BIT;
  }

  const Json &properties12 = properties.at("VkPhysicalDeviceVulkan12Properties"),
             &properties13 = properties.at("VkPhysicalDeviceVulkan13Properties");
  READ_FLAG(device.properties12, properties12, shaderSignedZeroInfNanPreserveFloat32);
  READ_FLAG(device.properties12, properties12, shaderRoundingModeRTEFloat16);
  READ(device.subgroup_sizes, properties13, minSubgroupSize);
  READ(device.subgroup_sizes, properties13, maxSubgroupSize);
  READ(device.subgroup_sizes, properties13, maxComputeWorkgroupSubgroups);
  for (const Json& stage : properties13.at("requiredSubgroupSizeStages")) {
    if (stage == "VK_SHADER_STAGE_COMPUTE_BIT")
      device.subgroup_sizes.requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT;
  }

  const Json &features12 = features.at("VkPhysicalDeviceVulkan12Features"),
             &features13 = features.at("VkPhysicalDeviceVulkan13Features");
  READ_FLAG(device.features, features.at("VkPhysicalDeviceFeatures"), shaderInt64);
  READ_FLAG(device.features11, features.at("VkPhysicalDeviceVulkan11Features"), storageBuffer16BitAccess);
  READ_FLAG(device.features12, features12, storageBuffer8BitAccess);
  READ_FLAG(device.features12, features12, bufferDeviceAddress);
  READ_FLAG(device.features12, features12, timelineSemaphore);
  READ_FLAG(device.features12, features12, shaderFloat16);
  READ_FLAG(device.features12, features12, shaderSubgroupExtendedTypes);
  READ_FLAG(device.features12, features12, subgroupBroadcastDynamicId);
  READ_FLAG(device.features12, features12, vulkanMemoryModel);
  READ_FLAG(device.features12, features12, vulkanMemoryModelDeviceScope);
  READ_FLAG(device.subgroup_control, features13, subgroupSizeControl);
  READ_FLAG(device.subgroup_control, features13, computeFullSubgroups);
  device.has_dots = features13.at("shaderIntegerDotProduct");
  device.accelerates_dots = properties13.at("integerDotProduct4x8BitPackedSignedAccelerated");
#undef READ
#undef READ_FLAG

  device.compute_units =
      properties.value("/VkPhysicalDeviceShaderCoreProperties2AMD/activeComputeUnitCount"_json_pointer, 0) +
      properties.value("/VkPhysicalDeviceShaderSMBuiltinsPropertiesNV/shaderSMCount"_json_pointer, 0);
  device.unit_subgroups =
      properties.value("/VkPhysicalDeviceShaderSMBuiltinsPropertiesNV/shaderWarpsPerSM"_json_pointer, 0);
  if (features.value("/VkPhysicalDeviceCooperativeMatrixFeaturesKHR/cooperativeMatrix"_json_pointer, false))
    device.matrix_shapes = matrix_shapes_of(device);
  return device;
}

}  // namespace anyfer::vulkan
