#include "compiled.hpp"

#include <algorithm>
#include <sstream>

namespace anyfer::vulkan {
namespace {

bool keeps_assembly = false;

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
  if (keeps_assembly) info.flags |= VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
  return api().vkCreateComputePipelines(device, nullptr, 1, &info, allocator, pipeline);
}

std::string assembly_of(VkDevice device, const VkPipelineExecutableInfoKHR& whose) {
  const auto get = api().vkGetPipelineExecutableInternalRepresentationsKHR;
  auto forms = list_of(
      VkPipelineExecutableInternalRepresentationKHR{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR},
      get, device, &whose);
  std::string assembly(forms.at(forms.size() - 1).dataSize, '\0');  // The forms are in the order of their making.
  forms.back().pData = assembly.data();
  uint32_t count = forms.size();
  get(device, &whose, &count, forms.data());
  return assembly;
}

/// The inner loop is the shortest that holds most of the multiply-adds. A shader without such a loop has them in
/// straight code, which is counted from the barrier before them to the last of them.
void count_inner_loop(Compiled& compiled) {
  std::vector<int> before{0};  // The multiply-adds before each instruction.
  std::map<std::string, int> labels;
  std::vector<std::pair<int, int>> loops;
  int barrier = 0;
  std::pair<int, int> straight, stretch;
  const auto multiply_adds = [&](std::pair<int, int> range) { return before[range.second] - before[range.first]; };
  std::istringstream lines(compiled.assembly);
  for (std::string line; std::getline(lines, line);) {
    const int at = static_cast<int>(before.size()) - 1;
    if (line.starts_with("LABEL")) labels[line.substr(0, line.find(':'))] = at;
    if (line.find("gateway") != std::string::npos) barrier = at;
    if (line.empty() || line[0] == ' ' || line.starts_with("LABEL")) continue;
    if (line[0] == '(') line.erase(0, line.find(' ') + 1);  // A predicate.
    const bool multiplies = line.starts_with("mad(") || line.starts_with("dp4a(");
    before.push_back(before.back() + multiplies);
    if (line.starts_with("while")) {
      const size_t label = line.find("LABEL");
      loops.emplace_back(labels.at(line.substr(label, line.find(' ', label) - label)), at + 1);
    }
    if (multiplies) stretch = {barrier, at + 1};
    if (multiply_adds(stretch) > multiply_adds(straight)) straight = stretch;
  }
  std::erase_if(loops, [&](const auto& loop) { return 2 * multiply_adds(loop) <= before.back(); });
  const std::pair<int, int> inner =
      loops.empty() ? straight : std::ranges::min(loops, {}, [](const auto& loop) { return loop.second - loop.first; });
  compiled.loop_instructions = inner.second - inner.first;
  compiled.loop_multiply_adds = multiply_adds(inner);
}

}  // namespace

std::shared_ptr<Gpu> open_for_statistics() {
  Api vk = api();
  vk.vkCreateDevice = create_device;
  vk.vkCreateComputePipelines = create_pipeline;
  vk.vkCreateSemaphore = [](auto...) { return VK_SUCCESS; };  // A pretended GPU has no timelines.
  const Capabilities device = find_devices().front();
  keeps_assembly = device.is_intel();
  return std::make_shared<Gpu>(device, Switches::from_environment(), vk);
}

Compiled account_of(const Pipeline& pipeline) {
  const VkPipelineExecutableInfoKHR whose{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                          pipeline.compiled.handle};
  std::map<std::string, int> found;
  for (const auto& statistic :
       list_of(VkPipelineExecutableStatisticKHR{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR},
               api().vkGetPipelineExecutableStatisticsKHR, pipeline.gpu->device(), &whose))
    found[statistic.name] = static_cast<int>(statistic.value.u64);
  if (!pipeline.gpu->capabilities.is_intel()) {
    const int pinned = pipeline.launch.subgroup_size;
    return {found.at("Spilled VGPRs") + found.at("Spilled SGPRs") + found.at("Scratch size") > 0,
            pinned > 0 ? pinned : pipeline.gpu->limits.subgroup_size, found.at("VGPRs")};
  }
  Compiled compiled{.spills = found.at("Spill Count") + found.at("Fill Count") + found.at("Scratch Memory Size") > 0,
                    .width = found.at("Max dispatch width"),
                    .assembly = assembly_of(pipeline.gpu->device(), whose)};
  count_inner_loop(compiled);
  return compiled;
}

}  // namespace anyfer::vulkan
