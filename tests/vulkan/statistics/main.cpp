// Compiles every pipeline that is offered for varied steps and for the given models, and prints the driver's account of
// their registers. It runs nothing, so a GPU that RADV only pretends to have will do. Fails if any pipeline spills.

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "../steps.hpp"
#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/pipelines.hpp"
#include "core/error.hpp"
#include "runtime/model.hpp"

namespace anyfer::vulkan {
namespace {

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* given,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  VkDeviceCreateInfo info = *given;
  std::vector<const char*> extensions(info.ppEnabledExtensionNames,
                                      info.ppEnabledExtensionNames + info.enabledExtensionCount);
  extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, nullptr, VK_TRUE};
  chain(info, feature);
  return api().vkCreateDevice(physical, &info, allocator, device);
}

VkResult create_pipeline(VkDevice device, VkPipelineCache, uint32_t, const VkComputePipelineCreateInfo* given,
                         const VkAllocationCallbacks* allocator, VkPipeline* pipeline) {
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  return api().vkCreateComputePipelines(device, nullptr, 1, &info, allocator, pipeline);
}

using Statistics = std::map<std::string, uint64_t>;

Statistics statistics_of(const Pipeline& pipeline) {
  const VkPipelineExecutableInfoKHR whose{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                          pipeline.compiled.handle};
  Statistics found;
  for (const auto& statistic :
       list_of(VkPipelineExecutableStatisticKHR{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR},
               api().vkGetPipelineExecutableStatisticsKHR, pipeline.gpu->device(), &whose))
    found[statistic.name] = statistic.value.u64;
  return found;
}

std::vector<Step> steps_with(std::span<char*> models) {
  std::vector<Step> steps = varied_steps();
  for (const char* path : models) {
    const Graph graph = Model(path).graph({});
    for (const Precision precision : {Precision::f32, Precision::f16})
      std::ranges::move(make_schedule(graph, precision, 8).steps, std::back_inserter(steps));
  }
  return steps;
}

struct Summary {
  int pipelines = 0, spilling = 0;
  uint64_t most_registers = 0;
};

int report(std::span<char*> models) {
  Api vk = api();
  vk.vkCreateDevice = create_device;
  vk.vkCreateComputePipelines = create_pipeline;
  vk.vkCreateSemaphore = [](auto...) { return VK_SUCCESS; };  // A pretended GPU has no timelines.
  const auto gpu = std::make_shared<Gpu>(find_devices().front(), Switches::from_environment(), vk);
  Pipelines pipelines(gpu);
  std::puts(text("{}, {}", gpu->capabilities.properties.deviceName, gpu->capabilities.properties12.driverInfo).c_str());

  Limits limits = gpu->limits;
  if (limits.matrices) limits.matrices->lane_elements = 16;  // RDNA3's lanes hold each weight twice.
  std::map<std::string, Summary> families;
  std::set<std::pair<std::string, std::vector<int>>> seen;
  for (const Step& step : steps_with(models)) {
    for (const Offer& offer : offers_for(step, limits)) {
      if (!seen.emplace(offer.launch.shader, constants_of(offer.launch)).second) continue;
      const std::shared_ptr<Pipeline> pipeline = pipelines.find(offer.launch);
      pipelines.compile(std::array{pipeline.get()});
      const Statistics found = statistics_of(*pipeline);
      const bool spills = found.at("Spilled VGPRs") + found.at("Spilled SGPRs") + found.at("Scratch size") > 0;
      Summary& summary = families[offer.family];
      ++summary.pipelines;
      summary.spilling += spills;
      summary.most_registers = std::max(summary.most_registers, found.at("VGPRs"));
      if (!spills && !std::getenv("ANYFER_LIST_PIPELINES")) continue;
      std::string line = text("{}{} for {}:", offer.family, offer.details, to_string(step.output.shape()));
      for (const char* key : {"VGPRs", "Spilled VGPRs", "Spilled SGPRs", "Scratch size", "LDS size", "Code size"})
        line += text(" {} {},", key, found.at(key));
      std::puts(line.substr(0, line.size() - 1).c_str());
    }
  }
  std::printf("%-24s %9s %9s %10s\n", "family", "pipelines", "spilling", "most VGPRs");
  for (const auto& [family, summary] : families)
    std::printf("%-24s %9d %9d %10lu\n", family.c_str(), summary.pipelines, summary.spilling, summary.most_registers);
  return std::ranges::any_of(families, [](const auto& entry) { return entry.second.spilling > 0; });
}

}  // namespace
}  // namespace anyfer::vulkan

int main(int count, char** arguments) {
  try {
    return anyfer::vulkan::report({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
