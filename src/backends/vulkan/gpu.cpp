#include "backends/vulkan/gpu.hpp"

#include <xxhash.h>

#include "backends/vulkan/embedded_shaders.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/stopwatch.hpp"
#include "core/waiting.hpp"

namespace anyfer::vulkan {
namespace {

/// Waking from a wait takes tens of microseconds, which a discrete GPU's short runs would notice.
constexpr double kSpinMs = 2;
/// A submission is meant to take 0.1 s. A software driver may also compile in it, on a busy machine.
constexpr uint64_t kPatienceSeconds = 30, kSoftwarePatienceSeconds = 600;

}  // namespace

Gpu::Gpu(const Capabilities& capabilities, const Switches& switches, const Api& functions)
    : vk(functions),
      capabilities(capabilities),
      limits(limits_of(capabilities, switches)),
      maps_memory(capabilities.shares_ram() && !switches.staged) {
  choose_queue_family();
  create_device();
  vk.vkGetDeviceQueue(device_, queue_family_, 0, &queue_);
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  const VkResult result = vk.vkCreateSemaphore(device_, &info, nullptr, &timeline_);
  if (result < 0) vk.vkDestroyDevice(device_, nullptr);
  check(result, "create a semaphore");
}

Gpu::~Gpu() {
  vk.vkDestroySemaphore(device_, timeline_, nullptr);
  vk.vkDestroyDevice(device_, nullptr);
}

/// One without graphics, if there is one, does not hold up the desktop.
void Gpu::choose_queue_family() {
  const auto families =
      list_of(VkQueueFamilyProperties{}, vk.vkGetPhysicalDeviceQueueFamilyProperties, capabilities.device);
  int best = 0;
  for (uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFlags flags = families[index].queueFlags;
    const int merit = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0 : flags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
    if (merit <= best) continue;
    best = merit;
    queue_family_ = index;
    timestamp_bits_ = families[index].timestampValidBits;
  }
  if (best == 0) fail("it has no queue that computes");
}

void Gpu::create_device() {
  const float priority = 0.5;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = queue_family_,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkPhysicalDeviceFeatures features{.shaderInt64 = VK_TRUE};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .pEnabledFeatures = &features};
  VkPhysicalDeviceVulkan11Features features11{.sType = capabilities.features11.sType,
                                              .storageBuffer16BitAccess = VK_TRUE};
  VkPhysicalDeviceVulkan12Features features12{.sType = capabilities.features12.sType,
                                              .storageBuffer8BitAccess = VK_TRUE,
                                              .shaderFloat16 = limits.has_f16,
                                              .timelineSemaphore = VK_TRUE,
                                              .bufferDeviceAddress = VK_TRUE,
                                              .vulkanMemoryModel = limits.matrices.has_value(),
                                              .vulkanMemoryModelDeviceScope = limits.matrices.has_value()};
  chain(info, features11);
  chain(info, features12);

  const char* const extensions[] = {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
                                    VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = VK_TRUE};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = capabilities.subgroup_control;
  if (limits.matrices) {
    chain(info, matrices);
    chain(info, subgroups);
    info.enabledExtensionCount = std::size(extensions);
    info.ppEnabledExtensionNames = extensions;
  }
  check(vk.vkCreateDevice(capabilities.device, &info, nullptr, &device_), "open the GPU");
}

std::string Gpu::cache_path(std::string_view extension) const {
  const VkPhysicalDeviceProperties& properties = capabilities.properties;
  std::string words =
      text("{} {} {} {}", properties.vendorID, properties.deviceID, properties.driverVersion, properties.deviceName);
  words.append(std::begin(properties.pipelineCacheUUID), std::end(properties.pipelineCacheUUID));
  for (const auto& [key, value] : describe(capabilities, limits).properties) words += value;
  uint64_t hash = XXH3_64bits(words.data(), words.size());
  for (const EmbeddedShader& shader : embedded_shaders())
    hash = XXH3_64bits_withSeed(shader.code.data(), shader.code.size(), hash);
  return text("{}/vulkan/{:016x}.{}", cache_folder(), hash, extension);
}

uint64_t Gpu::submit(VkCommandBuffer commands) {
  const std::scoped_lock lock(queue_mutex_);
  const uint64_t ticket = last_ticket_ + 1;
  const VkTimelineSemaphoreSubmitInfo value{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .signalSemaphoreValueCount = 1,
                                            .pSignalSemaphoreValues = &ticket};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &value,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline_};
  watch(is_lost_ ? VK_ERROR_DEVICE_LOST : vk.vkQueueSubmit(queue_, 1, &info, nullptr), "give work to the GPU");
  return last_ticket_ = ticket;
}

uint64_t Gpu::finished() {
  uint64_t ticket = 0;
  watch(is_lost_ ? VK_ERROR_DEVICE_LOST : vk.vkGetSemaphoreCounterValue(device_, timeline_, &ticket),
        "finish the work on the GPU");
  // Some drivers release all who wait on a lost device by signalling the largest value.
  if (ticket == UINT64_MAX) watch(VK_ERROR_DEVICE_LOST, "finish the work on the GPU");
  return ticket;
}

void Gpu::wait(uint64_t ticket) {
  for (const Stopwatch spin; !capabilities.shares_ram() && !conserves_cpu && spin.elapsed() < kSpinMs;) {
    if (finished() >= ticket) break;
  }
  const uint64_t seconds = capabilities.is_software() ? kSoftwarePatienceSeconds : kPatienceSeconds;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline_,
                                 .pValues = &ticket};
  for (uint64_t before = finished(); before < ticket;) {
    const VkResult result = vk.vkWaitSemaphores(device_, &info, seconds * 1'000'000'000);
    watch(result, "finish the work on the GPU");
    const uint64_t earlier = std::exchange(before, finished());
    if (result == VK_TIMEOUT && before == earlier) {
      is_lost_ = true;
      fail("the GPU has finished nothing for {} s; 'sudo dmesg' may show the driver's reason", seconds);
    }
  }
}

void Gpu::wait_quietly(uint64_t ticket) noexcept {
  try {
    wait(ticket);
  } catch (const std::exception&) {
    is_lost_ = true;
  }
}

void Gpu::watch(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  check(result, action);
}

}  // namespace anyfer::vulkan
