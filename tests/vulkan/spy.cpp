#include "spy.hpp"

#include <algorithm>
#include <map>

#include "backends/embedded_code.hpp"
#include "backends/vulkan/embedded_shaders.hpp"
#include "backends/vulkan/params/params.hpp"
#include "core/error.hpp"
#include "graph/builder.hpp"

namespace anyfer::vulkan {
namespace {

std::optional<Spy> current;
std::mutex mutex;  // Pipelines are compiled on many threads.
std::map<VkShaderModule, std::string_view> shader_names;
std::map<VkPipeline, bool> is_idle;
bool has_bound_idle = false;

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info, const VkAllocationCallbacks* allocator,
                       VkShaderModule* module) {
  const VkResult result = api().vkCreateShaderModule(device, info, allocator, module);
  const std::scoped_lock lock(mutex);
  static const auto names_by_code = [] {
    std::map<std::vector<std::byte>, std::string_view> names;
    for (const EmbeddedShader& shader : embedded_shaders()) names.emplace(unpack_code(shader.packed), shader.name);
    return names;
  }();
  const auto* code = reinterpret_cast<const std::byte*>(info->pCode);
  shader_names[*module] = names_by_code.at({code, code + info->codeSize});
  return result;
}

VkResult create_pipeline(VkDevice device, VkPipelineCache cache, uint32_t count,
                         const VkComputePipelineCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkPipeline* pipeline) {
  const std::scoped_lock lock(mutex);
  ++current->compilations;
  const std::string_view shader = shader_names.at(info->stage.module);
  if (shader == current->refused) return VK_ERROR_UNKNOWN;
  const VkResult result = api().vkCreateComputePipelines(device, cache, count, info, allocator, pipeline);
  const bool is_specialised = static_cast<const int*>(info->stage.pSpecializationInfo->pData)[kIsSpecialisedId];
  is_idle[*pipeline] = shader == current->always_idle || (is_specialised && shader == current->idle_when_specialised);
  return result;
}

void spy_on_commands(Api& vk) {
  vk.vkCmdBindPipeline = [](auto buffer, auto point, VkPipeline pipeline) {
    has_bound_idle = is_idle.at(pipeline);
    api().vkCmdBindPipeline(buffer, point, pipeline);
  };
  vk.vkCmdDispatch = [](auto... arguments) {
    ++current->dispatches;
    if (!has_bound_idle) api().vkCmdDispatch(arguments...);
  };
  vk.vkCmdPipelineBarrier = [](auto... arguments) {
    ++current->barriers;
    api().vkCmdPipelineBarrier(arguments...);
  };
  vk.vkCmdCopyBuffer = [](auto... arguments) {
    ++current->copies;
    api().vkCmdCopyBuffer(arguments...);
  };
}

void spy_on_queue(Api& vk) {
  // Work that is said to be lost or stuck is not run, so that none is in flight when its memory is freed.
  vk.vkQueueSubmit = [](auto... arguments) {
    ++current->submissions;
    return current->submitting != VK_SUCCESS || current->timeline ? current->submitting
                                                                  : api().vkQueueSubmit(arguments...);
  };
  vk.vkWaitSemaphores = [](auto... arguments) {
    return current->waiting != VK_SUCCESS ? current->waiting : api().vkWaitSemaphores(arguments...);
  };
  vk.vkGetSemaphoreCounterValue = [](auto device, auto semaphore, uint64_t* value) {
    const VkResult result = api().vkGetSemaphoreCounterValue(device, semaphore, value);
    *value = current->timeline.value_or(*value);
    return result;
  };
  vk.vkGetQueryPoolResults = [](auto device, auto pool, auto first, auto count, auto size, void* ticks, auto... rest) {
    const VkResult result = api().vkGetQueryPoolResults(device, pool, first, count, size, ticks, rest...);
    if (current->timestamps) std::ranges::copy(*current->timestamps, static_cast<uint64_t*>(ticks));
    return result;
  };
  vk.vkGetPhysicalDeviceQueueFamilyProperties = [](auto device, uint32_t* count, VkQueueFamilyProperties* families) {
    api().vkGetPhysicalDeviceQueueFamilyProperties(device, count, families);
    if (families && current->timestamps) families[0].timestampValidBits = 36;  // As Intel's have.
  };
}

VkQueue real_queue = nullptr;
char queue_letters[] = "kud";  // Their addresses are the pretended queues' handles.

void pretend_copy_queues(Api& vk) {
  vk.vkGetPhysicalDeviceQueueFamilyProperties = [](auto device, uint32_t* count, VkQueueFamilyProperties* families) {
    *count = 1;
    api().vkGetPhysicalDeviceQueueFamilyProperties(device, count, families);
    *count = 2;
    if (families) families[1] = {VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT, current->copy_queues};
  };
  vk.vkCreateDevice = [](auto physical, const VkDeviceCreateInfo* given, auto... rest) {
    VkDeviceCreateInfo info = *given;
    info.queueCreateInfoCount = 1;
    return api().vkCreateDevice(physical, &info, rest...);
  };
  vk.vkGetDeviceQueue = [](auto device, uint32_t family, uint32_t index, VkQueue* queue) {
    EXPECT_LT(index, family == 0 ? 1 : current->copy_queues);
    api().vkGetDeviceQueue(device, 0, 0, &real_queue);
    *queue = reinterpret_cast<VkQueue>(&queue_letters[family + index]);
  };
  vk.vkCreateCommandPool = [](auto device, const VkCommandPoolCreateInfo* given, auto... rest) {
    VkCommandPoolCreateInfo info = *given;
    info.queueFamilyIndex = 0;
    return api().vkCreateCommandPool(device, &info, rest...);
  };
  vk.vkCreateBuffer = [](auto device, const VkBufferCreateInfo* given, auto... rest) {
    VkBufferCreateInfo info = *given;
    info.sharingMode = VK_SHARING_MODE_EXCLUSIVE;
    return api().vkCreateBuffer(device, &info, rest...);
  };
  vk.vkQueueSubmit = [](VkQueue queue, uint32_t count, const VkSubmitInfo* info, auto fence) {
    const char letter = *reinterpret_cast<char*>(queue);
    current->queues_used += static_cast<char>(info->waitSemaphoreCount > 0 ? std::toupper(letter) : letter);
    return api().vkQueueSubmit(real_queue, count, info, fence);
  };
}

void spy_on_memory(Api& vk) {
  vk.vkAllocateMemory = [](auto... arguments) {
    return current->allocating != VK_SUCCESS ? current->allocating : api().vkAllocateMemory(arguments...);
  };
  vk.vkGetPhysicalDeviceMemoryProperties2 = [](auto device, VkPhysicalDeviceMemoryProperties2* memory) {
    api().vkGetPhysicalDeviceMemoryProperties2(device, memory);
    auto& budget = *static_cast<VkPhysicalDeviceMemoryBudgetPropertiesEXT*>(memory->pNext);
    if (current->budget) budget.heapBudget[0] = budget.heapUsage[0] + *current->budget;
  };
  vk.vkCreatePipelineCache = [](auto device, const VkPipelineCacheCreateInfo* info, auto... rest) {
    current->cache_bytes_given = info->initialDataSize;
    return api().vkCreatePipelineCache(device, info, rest...);
  };
}

}  // namespace

SpiedTest::SpiedTest() : spy(current.emplace()), cache_("XDG_CACHE_HOME", scratch.path("")) {}

Capabilities SpiedTest::lavapipe() {
  const Capabilities device = find_devices().back();
  if (!device.is_software()) fail("there is no lavapipe");
  return device;
}

std::shared_ptr<Gpu> SpiedTest::open(const Switches& switches, const Capabilities& device) {
  Api vk = api();
  vk.vkCreateShaderModule = create_module;
  vk.vkCreateComputePipelines = create_pipeline;
  spy_on_commands(vk);
  spy_on_queue(vk);
  spy_on_memory(vk);
  if (current->copy_queues > 0) pretend_copy_queues(vk);
  return std::make_shared<Gpu>(device, switches, vk);
}

std::shared_ptr<ExecutionPlan> SpiedTest::plan_squares(const std::shared_ptr<Device>& device) {
  Graph graph;
  const Value x = add_input(graph, "x", {DType::f32, {3}});
  graph.outputs = {{"y", x * x}};
  return std::make_shared<ExecutionPlan>(graph, std::make_shared<WeightStore>(device), std::nullopt);
}

std::vector<float> SpiedTest::squares(const std::shared_ptr<Device>& device) {
  Execution request(plan_squares(device));
  request.set_input(0, Tensor::from_floats({3}, {2, -3, 5}));
  request.submit();
  return request.output(0).to_floats();
}

}  // namespace anyfer::vulkan
