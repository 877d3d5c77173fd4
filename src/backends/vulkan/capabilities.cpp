#include "backends/vulkan/capabilities.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>

#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

// What both Mesa's Dozen and its driver for the Raspberry Pi have.
constexpr int kLeastSharedBytes = 16 << 10, kLeastThreads = 256, kLeastGroups = 65535;

Capabilities query(VkPhysicalDevice device) {
  const Api& vk = api();
  Capabilities found{device};
  vk.vkGetPhysicalDeviceProperties(device, &found.properties);
  vk.vkGetPhysicalDeviceMemoryProperties(device, &found.memory);
  if (found.properties.apiVersion < VK_API_VERSION_1_2) return found;

  const auto extensions = list_of(VkExtensionProperties{}, vk.vkEnumerateDeviceExtensionProperties, device, nullptr);
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(extensions, [&](const auto& extension) { return extension.extensionName == name; });
  };
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductProperties quick_dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  chain(properties, found.properties11);
  chain(properties, found.properties12);
  chain(features, found.features11);
  chain(features, found.features12);
  if (has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    chain(properties, found.subgroup_sizes);
    chain(features, found.subgroup_control);
  }
  if (has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    chain(properties, quick_dots);
    chain(features, dots);
  }
  if (has(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) chain(properties, amd);
  if (has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(properties, nvidia);
  if (has(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) chain(features, matrices);
  vk.vkGetPhysicalDeviceProperties2(device, &properties);
  vk.vkGetPhysicalDeviceFeatures2(device, &features);

  found.features = features.features;
  found.has_dots = dots.shaderIntegerDotProduct;
  found.accelerates_dots = quick_dots.integerDotProduct4x8BitPackedSignedAccelerated;
  found.has_memory_budget = has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  found.compute_units = std::max(amd.activeComputeUnitCount, nvidia.shaderSMCount);
  found.unit_subgroups = nvidia.shaderWarpsPerSM;
  if (matrices.cooperativeMatrix && vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) {
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in
    found.matrix_shapes = list_of(VkCooperativeMatrixPropertiesKHR{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                                  vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, device);
  }
  return found;
}

std::string version_text(uint32_t version) {
  return text("{}.{}.{}", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version), VK_API_VERSION_PATCH(version));
}

void require_baseline(const Capabilities& device) {
  if (device.properties.apiVersion < VK_API_VERSION_1_2)
    fail("its driver has Vulkan {}, and 1.2 is needed", version_text(device.properties.apiVersion));
  if (device.is_dozen() && !device.features12.bufferDeviceAddress)
    fail("its driver lacks bufferDeviceAddress, which Dozen has only where Direct3D 12 has shader model 6.6");
  const VkPhysicalDeviceLimits& limits = device.properties.limits;
  const std::pair<bool, const char*> needs[] = {
      {device.features12.bufferDeviceAddress, "bufferDeviceAddress"},
      {device.features12.timelineSemaphore, "timelineSemaphore"},
      {limits.maxComputeSharedMemorySize >= kLeastSharedBytes, "16 KiB of shared memory"},
      {std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >= kLeastThreads,
       "groups of 256 threads"}};
  for (const auto& [is_met, name] : needs) {
    if (!is_met) fail("its driver lacks {}", name);
  }
}

bool has_more_than_least(const Capabilities& device) {
  return device.features.shaderInt64 && device.features11.storageBuffer16BitAccess &&
         device.features12.storageBuffer8BitAccess && device.properties12.shaderSignedZeroInfNanPreserveFloat32;
}

/// A kernel that deals its work out to subgroups must know their number.
bool can_pin_subgroups(const Capabilities& device) {
  return device.subgroup_control.subgroupSizeControl && device.subgroup_control.computeFullSubgroups &&
         (device.subgroup_sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
}

/// A hardware thread of Intel's has 128 registers of 32 bytes, which its lanes share, and sixteen lanes fill its
/// multipliers with f16. Those of Xe2, which dropped subgroups of 8, are twice as wide, but Mesa 25 finds only a little
/// more room in them.
void suit_few_registers(const Capabilities& device, Limits& limits) {
  const VkPhysicalDeviceSubgroupSizeControlProperties& sizes = device.subgroup_sizes;
  limits.registers = 128;
  if (!can_pin_subgroups(device) ||
      !(device.properties11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_BALLOT_BIT) ||
      !device.features12.subgroupBroadcastDynamicId || !device.features12.shaderSubgroupExtendedTypes)
    return;
  limits.broadcast_lanes = std::clamp(16U, sizes.minSubgroupSize, sizes.maxSubgroupSize);
  limits.registers = 64;
  limits.pairs_steps = sizes.minSubgroupSize >= 16 && !device.is_dozen();
  limits.threads =
      std::min<int64_t>(limits.threads, int64_t{limits.broadcast_lanes} * sizes.maxComputeWorkgroupSubgroups);
}

/// The largest that suits.
std::optional<MatrixShape> matrix_shape_of(const Capabilities& device) {
  const VkPhysicalDeviceSubgroupSizeControlProperties& sizes = device.subgroup_sizes;
  if (!device.features12.vulkanMemoryModel || !device.features12.vulkanMemoryModelDeviceScope ||
      !can_pin_subgroups(device))
    return std::nullopt;
  MatrixShape best{.subgroup_size = static_cast<int>(sizes.minSubgroupSize)};
  for (const VkCooperativeMatrixPropertiesKHR& shape : device.matrix_shapes) {
    const int m = shape.MSize, n = shape.NSize, k = shape.KSize;
    if (shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape.BType == shape.AType &&
        shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape.ResultType == shape.CType &&
        shape.scope == VK_SCOPE_SUBGROUP_KHR && !shape.saturatingAccumulation && n % 8 == 0 && k % 8 == 0 &&
        std::max({m, n, k}) <= 16 && m * n * k > best.m * best.n * best.k) {
      best = {m, n, k, best.subgroup_size, n * k / best.subgroup_size};
    }
  }
  return best.m > 0 ? std::optional(best) : std::nullopt;
}

void guess_speeds(const Capabilities& device, Limits& limits) {
  limits.compute_units = device.compute_units > 0 ? device.compute_units : device.shares_ram() ? 4 : 16;
  limits.unit_lanes = device.is_software() ? 1 : device.is_intel() || device.is_nvidia() ? 128 : 64;
  limits.bytes_per_us = device.is_software()  ? 1e3
                        : device.shares_ram() ? 2.5e4
                                              : 100.0 * limits.compute_units * limits.unit_lanes;
  // Most of NVIDIA's GPUs before Turing, which brought matrices, take 64 times as long over f16. A GTX 16 is a Turing
  // without them, and only Turing's units hold 32 subgroups.
  limits.has_quick_f16 = limits.has_f16 && !device.is_software() &&
                         (!device.is_nvidia() || !device.matrix_shapes.empty() || device.unit_subgroups == 32);
  // Intel's before Xe2 are reported to be slower with matrices than without. On Xe2, Mesa 25 spills all tiles of them
  // but the smallest, whose loop is nearly all loads and moves.
  limits.has_quick_matrices = limits.matrices && !device.is_software() && !device.is_intel();
  limits.has_quick_dots = limits.has_dots && !device.is_software();
}

}  // namespace

std::vector<Capabilities> find_devices() {
  uint32_t count = 0;
  const VkResult result = api().vkEnumeratePhysicalDevices(api().instance, &count, nullptr);
  if (result != VK_ERROR_INITIALIZATION_FAILED) check(result, "list the GPUs");  // The loader's word for none.
  if (count == 0) fail("no Vulkan driver finds a GPU that this user may open");
  std::vector<Capabilities> found;
  std::ranges::transform(list_of(VkPhysicalDevice{}, api().vkEnumeratePhysicalDevices, api().instance),
                         std::back_inserter(found), query);
  std::ranges::stable_sort(found, {},
                           [](const Capabilities& device) { return device.shares_ram() + device.is_software(); });
  return found;
}

Switches Switches::parse(std::string_view words) {
  constexpr std::pair<std::string_view, bool Switches::*> kWords[] = {{"no-matrices", &Switches::no_matrices},
                                                                      {"no-f16", &Switches::no_f16},
                                                                      {"staged", &Switches::staged},
                                                                      {"specialised", &Switches::specialised},
                                                                      {"general", &Switches::general},
                                                                      {"least", &Switches::least},
                                                                      {"few-registers", &Switches::few_registers},
                                                                      {"one-queue", &Switches::one_queue},
                                                                      {"no-dots", &Switches::no_dots}};
  Switches switches;
  for (const auto letters : std::views::split(words, ',')) {
    const std::string_view word(letters.begin(), letters.end());
    const auto* known = std::ranges::find(kWords, word, [](const auto& entry) { return entry.first; });
    if (known == std::end(kWords))
      fail(
          "ANYFER_VULKAN holds \"{}\": use least, no-matrices, no-f16, no-dots, few-registers, staged, one-queue, "
          "specialised or general, with commas",
          word);
    switches.*known->second = true;
  }
  return switches;
}

Switches Switches::from_environment() {
  const char* words = std::getenv("ANYFER_VULKAN");
  return parse(words ? words : "");
}

Limits limits_of(const Capabilities& device, const Switches& switches) {
  require_baseline(device);
  const VkPhysicalDeviceLimits& given = device.properties.limits;
  Limits limits{.shared_bytes = static_cast<int>(std::min(given.maxComputeSharedMemorySize, 64U << 10)),
                .threads = static_cast<int>(
                    std::min({given.maxComputeWorkGroupInvocations, given.maxComputeWorkGroupSize[0], 1024U})),
                .groups = given.maxComputeWorkGroupCount[0],
                .subgroup_size = static_cast<int>(device.properties11.subgroupSize),
                .registers = 256,
                .is_least = switches.least || !has_more_than_least(device),
                .has_f16 = device.features12.shaderFloat16 && device.properties12.shaderRoundingModeRTEFloat16 &&
                           device.features11.storageBuffer16BitAccess && !switches.no_f16 && !switches.least,
                .specialises = switches.specialised || !(device.is_software() || switches.general)};
  if (switches.least) {
    limits.shared_bytes = kLeastSharedBytes;
    limits.threads = kLeastThreads;
    limits.groups = kLeastGroups;
  }
  if (device.is_intel() || switches.few_registers) suit_few_registers(device, limits);
  if (limits.has_f16 && !limits.is_least && !switches.no_matrices) limits.matrices = matrix_shape_of(device);
  // A software driver has them so that they are tested, as it has matrices.
  limits.has_dots =
      device.has_dots && (device.accelerates_dots || device.is_software()) && !limits.is_least && !switches.no_dots;
  if (!limits.specialises || device.is_software()) limits.choices = 1;
  guess_speeds(device, limits);
  return limits;
}

Limits rescaled(Limits limits, const Capabilities& device, double speed) {
  const double units = limits.compute_units * speed;
  if (!device.shares_ram()) limits.bytes_per_us *= speed;
  limits.compute_units = std::clamp<int64_t>(std::llround(units), 1, 1024);
  limits.slowdown = std::max(1.0, 1 / units);
  return limits;
}

DeviceInfo describe(const Capabilities& device, const Limits& limits) {
  VkDeviceSize memory = 0;
  for (const VkMemoryHeap& heap : std::span(device.memory.memoryHeaps, device.memory.memoryHeapCount)) {
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) memory = std::max(memory, heap.size);
  }
  const std::optional<MatrixShape>& shape = limits.matrices;
  return {.name = device.properties.deviceName,
          .properties = {{"type", device.is_software()  ? "software"
                                  : device.shares_ram() ? "integrated"
                                                        : "discrete"},
                         {"driver", text("{} {}", device.properties12.driverName, device.properties12.driverInfo)},
                         {"vulkan_version", version_text(device.properties.apiVersion)},
                         {"memory_mib", std::to_string(memory >> 20)},
                         {"subgroup_size", std::to_string(limits.subgroup_size)},
                         {"f16_arithmetic", limits.has_f16 ? "yes" : "no"},
                         {"int8_dot_product", limits.has_dots ? "yes" : "no"},
                         {"matrices", shape ? text("{}x{}x{}", shape->m, shape->n, shape->k) : "none"},
                         {"shaders", text("{}{}", limits.is_least ? "least" : "full",
                                          limits.broadcast_lanes > 0 ? ", few registers" : "")},
                         {"pipelines", limits.specialises ? "specialised" : "general"}},
          .card = device.card()};
}

}  // namespace anyfer::vulkan
