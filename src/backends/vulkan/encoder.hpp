#pragma once

#include "backends/vulkan/params/params.hpp"
#include "backends/vulkan/pipelines.hpp"
#include "backends/vulkan/submissions.hpp"

namespace anyfer::vulkan {

/// Collects a run's kernels, and at the end compiles their pipelines and records its command buffers.
class CommandEncoder final : public Encoder {
 public:
  explicit CommandEncoder(std::shared_ptr<Pipelines> pipelines) : pipelines_(std::move(pipelines)) {}

  void begin_step(std::span<const int> after) override;
  /// Adds a kernel to the current step, after any that the step has already.
  void add(Pipeline& pipeline, const PushConstants& addresses, int64_t groups, double estimated_us);
  void add_timestamps() override { is_timed_ = pipelines_->gpu()->timestamp_bits() > 0; }
  std::unique_ptr<Recording> finish() override;

 private:
  void write(VkCommandBuffer buffer, const Dispatch& dispatch) const;

  std::shared_ptr<Pipelines> pipelines_;
  std::vector<int> step_ends_;  // The first level that is after each step as it stands.
  // These three have an entry for each kernel.
  std::vector<Workload> workloads_;
  std::vector<Pipeline*> kernels_;
  std::vector<PushConstants> addresses_;
  bool is_timed_ = false;
};

}  // namespace anyfer::vulkan
