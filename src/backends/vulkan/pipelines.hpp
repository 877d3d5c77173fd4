#pragma once

#include <map>

#include "backends/vulkan/gpu.hpp"
#include "backends/vulkan/launch.hpp"

namespace anyfer::vulkan {

/// The value of each specialisation constant, by its id.
std::vector<int> constants_of(const Launch& launch);

/// A shader with its constants. It is compiled late, so that all of a plan's can be compiled side by side.
struct Pipeline {
  Pipeline(std::shared_ptr<Gpu> owner, Launch launch)
      : gpu(std::move(owner)), launch(std::move(launch)), compiled(gpu->device(), gpu->vk.vkDestroyPipeline) {}

  std::shared_ptr<Gpu> gpu;
  Launch launch;
  Owned<VkPipeline> compiled;
  std::mutex mutex;  ///< Held while it compiles.
};

/// Makes a GPU's pipelines, shares those that are alike, and keeps the driver's code for them on disk.
class Pipelines {
 public:
  explicit Pipelines(std::shared_ptr<Gpu> gpu);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines() { save(); }

  std::shared_ptr<Pipeline> find(const Launch& launch);
  /// Those that are not yet compiled, on all cores.
  void compile(std::span<Pipeline* const> pipelines);

  VkPipelineLayout layout() const { return layout_.handle; }
  const std::shared_ptr<Gpu>& gpu() const { return gpu_; }

 private:
  void compile(Pipeline& pipeline);
  VkShaderModule module_of(const std::string& shader);
  /// A cache that cannot be written only costs time.
  void save() noexcept;

  std::shared_ptr<Gpu> gpu_;
  std::string path_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::mutex mutex_;
  std::map<std::string, Owned<VkShaderModule>> modules_;
  std::map<std::pair<std::string, std::vector<int>>, std::weak_ptr<Pipeline>> alive_;
  std::vector<std::shared_ptr<Pipeline>> general_;  // They are few, and later plans will want them.
  size_t saved_bytes_ = 0;
  double unsaved_ms_ = 0;
};

}  // namespace anyfer::vulkan
