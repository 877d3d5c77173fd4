#include "backends/vulkan/encoder.hpp"

#include <algorithm>
#include <list>

#include "backends/vulkan/stream.hpp"

namespace anyfer::vulkan {
namespace {

struct CommandRecording final : Recording {
  explicit CommandRecording(const std::shared_ptr<Gpu>& gpu)
      : gpu(gpu), timestamps(gpu->device(), gpu->vk.vkDestroyQueryPool) {}

  void launch(Stream& stream) override {
    for (Commands& commands : submissions) static_cast<GpuStream&>(stream).submit(commands);
  }

  std::optional<double> timestamped_us() override {
    if (!timestamps.handle) return std::nullopt;
    uint64_t ticks[2] = {};
    check(gpu->vk.vkGetQueryPoolResults(gpu->device(), timestamps.handle, 0, 2, sizeof ticks, ticks, sizeof ticks[0],
                                        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "read the GPU's timestamps");
    const uint64_t elapsed = (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - gpu->timestamp_bits()));  // The clock wraps.
    return 1e-3 * elapsed * gpu->capabilities.properties.limits.timestampPeriod;
  }

  std::shared_ptr<Gpu> gpu;
  Owned<VkQueryPool> timestamps;  // Of the start and the end.
  std::list<Commands> submissions;
};

}  // namespace

void CommandEncoder::begin_step(std::span<const int> after) {
  int level = 0;
  for (const int step : after) level = std::max(level, step_ends_.at(step));
  step_ends_.push_back(level);
}

void CommandEncoder::add(Pipeline& pipeline, const PushConstants& addresses, int64_t groups, double estimated_us) {
  workloads_.push_back({step_ends_.back()++, groups, estimated_us});
  kernels_.push_back(&pipeline);
  addresses_.push_back(addresses);
}

void CommandEncoder::write(VkCommandBuffer buffer, const Dispatch& dispatch) const {
  const Api& vk = pipelines_->gpu()->vk;
  PushConstants addresses = addresses_[dispatch.workload];
  addresses.first_group = dispatch.first_group;
  vk.vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, kernels_[dispatch.workload]->compiled.handle);
  vk.vkCmdPushConstants(buffer, pipelines_->layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof addresses, &addresses);
  vk.vkCmdDispatch(buffer, dispatch.groups, 1, 1);
}

std::unique_ptr<Recording> CommandEncoder::finish() {
  pipelines_->compile(kernels_);
  const std::shared_ptr<Gpu>& gpu = pipelines_->gpu();
  const std::vector<Submission> submissions = arrange(workloads_, gpu->limits.groups);
  auto recording = std::make_unique<CommandRecording>(gpu);
  VkQueryPool& timestamps = recording->timestamps.handle;
  if (is_timed_ && !submissions.empty()) {
    const VkQueryPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
    check(gpu->vk.vkCreateQueryPool(gpu->device(), &info, nullptr, &timestamps), "create timestamps");
  }
  for (const Submission& submission : submissions) {
    Commands& commands = recording->submissions.emplace_back(gpu);
    commands.record([&](VkCommandBuffer buffer) {
      if (timestamps && &submission == &submissions.front()) {
        gpu->vk.vkCmdResetQueryPool(buffer, timestamps, 0, 2);
        gpu->vk.vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 0);
      }
      for (const Dispatch& dispatch : submission) {
        if (dispatch.follows_barrier) commands.add_barrier();
        write(buffer, dispatch);
      }
      if (timestamps && &submission == &submissions.back())
        gpu->vk.vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 1);
    });
  }
  return recording;
}

}  // namespace anyfer::vulkan
