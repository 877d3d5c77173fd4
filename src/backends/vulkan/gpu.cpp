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
      maps_memory(capabilities.shares_ram() && !switches.staged),
      queues_(choose_queue_families(!capabilities.shares_ram() && !switches.one_queue)) {
  create_device();
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  for (size_t index = 0; index < queues_.size(); ++index) {
    vk.vkGetDeviceQueue(device_, families_[index > 0], index > 0 ? index - 1 : 0, &queues_[index].queue);
    VkSemaphore semaphore = nullptr;
    const VkResult result = vk.vkCreateSemaphore(device_, &info, nullptr, &semaphore);
    if (result < 0) close();
    check(result, "create a semaphore");
    queues_[index].semaphore = semaphore;
  }
}

Gpu::~Gpu() { close(); }

void Gpu::close() noexcept {
  for (const Timeline& timeline : queues_) vk.vkDestroySemaphore(device_, timeline.semaphore, nullptr);
  vk.vkDestroyDevice(device_, nullptr);
}

/// A compute queue without graphics, if there is one, does not hold up the desktop. A download waits for kernels, and
/// would hold up every upload behind it, so it leaves the compute queue only for a queue of its own.
size_t Gpu::choose_queue_families(bool wants_copy_queues) {
  const auto families =
      list_of(VkQueueFamilyProperties{}, vk.vkGetPhysicalDeviceQueueFamilyProperties, capabilities.device);
  int best = 0;
  size_t copy_queues = 0;
  for (uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFlags flags = families[index].queueFlags & ~(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT);
    if (flags == VK_QUEUE_TRANSFER_BIT && wants_copy_queues && copy_queues == 0) {
      families_[1] = index;
      copy_queues = std::min(families[index].queueCount, 2U);
    }
    const int merit = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0 : flags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
    if (merit <= best) continue;
    best = merit;
    families_[0] = index;
    timestamp_bits_ = families[index].timestampValidBits;
  }
  if (best == 0) fail("it has no queue that computes");
  return 1 + copy_queues;
}

/// Only what the shaders in use need is enabled, so that the validation layers hold them to it.
void Gpu::create_device() {
  const float priorities[] = {0.5, 0.5};
  const VkDeviceQueueCreateInfo queues[] = {
      {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, families_[0], 1, priorities},
      {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, families_[1], static_cast<uint32_t>(queues_.size() - 1),
       priorities}};
  const bool broadcasts = limits.broadcast_lanes > 0;
  const VkPhysicalDeviceFeatures features{.shaderInt64 = !limits.is_least};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .queueCreateInfoCount = has(Queue::upload) ? 2U : 1U,
                          .pQueueCreateInfos = queues,
                          .pEnabledFeatures = &features};
  VkPhysicalDeviceVulkan11Features features11{.sType = capabilities.features11.sType,
                                              .storageBuffer16BitAccess = limits.has_f16 || !limits.is_least};
  VkPhysicalDeviceVulkan12Features features12{.sType = capabilities.features12.sType,
                                              .storageBuffer8BitAccess = !limits.is_least,
                                              .shaderFloat16 = limits.has_f16,
                                              .shaderSubgroupExtendedTypes = broadcasts,
                                              .timelineSemaphore = VK_TRUE,
                                              .bufferDeviceAddress = VK_TRUE,
                                              .vulkanMemoryModel = limits.matrices.has_value(),
                                              .vulkanMemoryModelDeviceScope = limits.matrices.has_value(),
                                              .subgroupBroadcastDynamicId = broadcasts};
  chain(info, features11);
  chain(info, features12);

  std::vector<const char*> extensions;
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = VK_TRUE};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = capabilities.subgroup_control;
  if (limits.matrices) {
    chain(info, matrices);
    extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  }
  if (limits.matrices || broadcasts) {
    chain(info, subgroups);
    extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  }
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  if (limits.has_dots) {
    chain(info, dots);
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  }
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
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
    hash = XXH3_64bits_withSeed(shader.packed.data(), shader.packed.size(), hash);
  return text("{}/vulkan/{:016x}.{}", cache_folder(), hash, extension);
}

Ticket Gpu::submit(Queue queue, VkCommandBuffer commands, Ticket after) {
  Timeline& timeline = timeline_of(queue);
  const std::scoped_lock lock(timeline.mutex);
  const uint64_t number = timeline.last_number + 1;
  const uint32_t waits = after.queue != queue && after.number > 0 ? 1 : 0;
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             .waitSemaphoreValueCount = waits,
                                             .pWaitSemaphoreValues = &after.number,
                                             .signalSemaphoreValueCount = 1,
                                             .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &values,
                          .waitSemaphoreCount = waits,
                          .pWaitSemaphores = &timeline_of(after.queue).semaphore,
                          .pWaitDstStageMask = &stages,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline.semaphore};
  watch(is_lost_ ? VK_ERROR_DEVICE_LOST : vk.vkQueueSubmit(timeline.queue, 1, &info, nullptr), "give work to the GPU");
  timeline.last_number = number;
  return {queue, number};
}

uint64_t Gpu::finished(const Timeline& timeline) {
  uint64_t number = 0;
  watch(is_lost_ ? VK_ERROR_DEVICE_LOST : vk.vkGetSemaphoreCounterValue(device_, timeline.semaphore, &number),
        "finish the work on the GPU");
  // Some drivers release all who wait on a lost device by signalling the largest value.
  if (number == UINT64_MAX) watch(VK_ERROR_DEVICE_LOST, "finish the work on the GPU");
  return number;
}

uint64_t Gpu::progress() {
  uint64_t count = 0;
  for (const Timeline& timeline : queues_) count += finished(timeline);
  return count;
}

void Gpu::wait(Ticket ticket) {
  const Timeline& timeline = timeline_of(ticket.queue);
  for (const Stopwatch spin; !capabilities.shares_ram() && !conserves_cpu && spin.elapsed() < kSpinMs;) {
    if (finished(timeline) >= ticket.number) return;
  }
  const uint64_t seconds = capabilities.is_software() ? kSoftwarePatienceSeconds : kPatienceSeconds;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline.semaphore,
                                 .pValues = &ticket.number};
  while (finished(timeline) < ticket.number) {
    const uint64_t before = progress();
    const VkResult result = vk.vkWaitSemaphores(device_, &info, seconds * 1'000'000'000);
    watch(result, "finish the work on the GPU");
    if (result == VK_TIMEOUT && progress() == before) {
      is_lost_ = true;
      fail("the GPU has finished nothing for {} s; 'sudo dmesg' may show the driver's reason", seconds);
    }
  }
}

void Gpu::wait_quietly(Ticket ticket) noexcept {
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
