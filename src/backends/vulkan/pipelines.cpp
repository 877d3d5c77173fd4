#include "backends/vulkan/pipelines.hpp"

#include <algorithm>
#include <future>

#include "backends/embedded_code.hpp"
#include "backends/vulkan/cache_file.hpp"
#include "backends/vulkan/embedded_shaders.hpp"
#include "backends/vulkan/params/params.hpp"
#include "core/error.hpp"
#include "core/stopwatch.hpp"

namespace anyfer::vulkan {
namespace {

/// The cache is saved after this much compiling, and not only at the end, because a server may never get there.
constexpr double kWorthSavingMs = 1000;

}  // namespace

std::vector<int> constants_of(const Launch& launch) {
  std::vector<int> values(kFirstWordId);
  values[kThreadsId] = launch.threads;
  values[kIsSpecialisedId] = launch.is_specialised;
  values[kHasBytesId] = launch.has_bytes;
  std::ranges::copy(launch.constants, values.begin() + kFirstConstantId);
  if (launch.is_specialised) std::ranges::copy(launch.words, std::back_inserter(values));
  return values;
}

Pipelines::Pipelines(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)),
      path_(gpu_->cache_path("pipelines")),
      layout_(gpu_->device(), gpu_->vk.vkDestroyPipelineLayout),
      cache_(gpu_->device(), gpu_->vk.vkDestroyPipelineCache) {
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(PushConstants)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &range};
  check(gpu_->vk.vkCreatePipelineLayout(gpu_->device(), &layout, nullptr, &layout_.handle), "create a pipeline layout");

  const std::vector<std::byte> saved = read_cache_file(path_).value_or(std::vector<std::byte>());
  saved_bytes_ = saved.size();
  const VkPipelineCacheCreateInfo cache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = saved.size(),
                                        .pInitialData = saved.data()};
  check(gpu_->vk.vkCreatePipelineCache(gpu_->device(), &cache, nullptr, &cache_.handle), "create a pipeline cache");
}

std::shared_ptr<Pipeline> Pipelines::find(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Pipeline>& known = alive_[{launch.shader, constants_of(launch)}];
  std::shared_ptr<Pipeline> pipeline = known.lock();
  if (pipeline) return pipeline;
  pipeline = std::make_shared<Pipeline>(gpu_, launch);
  known = pipeline;
  if (!launch.is_specialised) general_.push_back(pipeline);
  return pipeline;
}

void Pipelines::compile(std::span<Pipeline* const> pipelines) {
  std::vector<Pipeline*> waiting;
  for (Pipeline* pipeline : pipelines) {
    const std::scoped_lock lock(pipeline->mutex);
    if (!pipeline->compiled.handle && std::ranges::count(waiting, pipeline) == 0) waiting.push_back(pipeline);
  }
  const Stopwatch stopwatch;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < waiting.size(); index = next++) compile(*waiting[index]);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(waiting.size(), std::thread::hardware_concurrency()))
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();

  const std::scoped_lock lock(mutex_);
  unsaved_ms_ += stopwatch.elapsed();
  if (unsaved_ms_ > kWorthSavingMs) save();
}

void Pipelines::compile(Pipeline& pipeline) {
  const std::scoped_lock lock(pipeline.mutex);
  if (pipeline.compiled.handle) return;
  const Launch& launch = pipeline.launch;
  const std::vector<int> values = constants_of(launch);
  std::vector<VkSpecializationMapEntry> entries(values.size());
  for (uint32_t id = 0; id < values.size(); ++id) entries[id] = {id, id * uint32_t{sizeof(int)}, sizeof(int)};
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       values.size() * sizeof(int), values.data()};
  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = module_of(launch.shader),
                                             .pName = "main",
                                             .pSpecializationInfo = &constants},
                                   .layout = layout_.handle};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(launch.subgroup_size)};
  if (launch.subgroup_size > 0) {
    chain(info.stage, subgroups);
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  check(gpu_->vk.vkCreateComputePipelines(gpu_->device(), cache_.handle, 1, &info, nullptr, &pipeline.compiled.handle),
        "compile the kernel " + launch.shader);
}

VkShaderModule Pipelines::module_of(const std::string& shader) {
  const std::scoped_lock lock(mutex_);
  VkShaderModule& module =
      modules_.try_emplace(shader, gpu_->device(), gpu_->vk.vkDestroyShaderModule).first->second.handle;
  for (const auto& [name, needs_f16, is_least, packed] : embedded_shaders()) {
    if (module || name != shader || needs_f16 != gpu_->limits.has_f16 || is_least != gpu_->limits.is_least) continue;
    const std::vector<std::byte> code = unpack_code(packed);
    const VkShaderModuleCreateInfo info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size(),
                                        .pCode = reinterpret_cast<const uint32_t*>(code.data())};
    check(gpu_->vk.vkCreateShaderModule(gpu_->device(), &info, nullptr, &module), "load the kernel " + shader);
  }
  return module;
}

void Pipelines::save() noexcept {
  unsaved_ms_ = 0;
  size_t size = 0;
  if (gpu_->vk.vkGetPipelineCacheData(gpu_->device(), cache_.handle, &size, nullptr) != VK_SUCCESS ||
      size == saved_bytes_)
    return;
  std::vector<std::byte> bytes(size);
  if (gpu_->vk.vkGetPipelineCacheData(gpu_->device(), cache_.handle, &size, bytes.data()) != VK_SUCCESS) return;
  bytes.resize(size);
  if (write_cache_file(path_, std::move(bytes))) saved_bytes_ = size;
}

}  // namespace anyfer::vulkan
