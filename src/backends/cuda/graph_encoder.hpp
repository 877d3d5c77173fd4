#pragma once

#include "backends/cuda/gpu.hpp"

namespace anyfer::cuda {

/// Builds one CUDA graph, node by node, with an edge for each true dependency.
///
/// Where the GPU can, the edges are programmatic: a kernel starts while those before it still run, and may touch only
/// weights until it has called wait_for_inputs(). Every block of every kernel calls that, so waiting for a kernel also
/// waits for all that it depends on. Kernels on or near the critical path have priority over the others, and the driver
/// schedules a graph best if it gets the nodes by depth.
class GraphEncoder final : public Encoder {
 public:
  explicit GraphEncoder(const Gpu& gpu);

  void begin_step(std::span<const int> after) override;
  /// Adds a kernel to the current step, after any that the step has already. In a step that its recording has reopened,
  /// it replaces the next kernel's one parameter instead.
  void add(CUDA_KERNEL_NODE_PARAMS kernel, std::vector<std::byte> parameter, bool is_backwards);
  /// Whether the current step waits for a kernel, and the latest such goes from the first image to the last.
  bool follows_forwards() const;
  std::unique_ptr<Recording> finish() override;

 private:
  class GraphRecording;

  struct Node {
    CUgraphNode handle = nullptr;
    CUDA_KERNEL_NODE_PARAMS kernel;
    std::vector<std::byte> parameter;
    bool is_backwards = false;
  };

  void create_node(Node& node, std::span<const int> after, bool is_critical);

  std::shared_ptr<const Gpu> gpu_;
  std::shared_ptr<CUgraph_st> graph_;           // It outlasts finish(), as updates name its nodes.
  std::shared_ptr<CUgraphExec_st> executable_;  // Null until then.
  std::vector<Node> nodes_;
  std::vector<std::vector<int>> after_;      // For each node, those that it waits for.
  std::vector<std::vector<int>> step_ends_;  // The nodes to wait for, to be after each step as it stands.
  std::vector<size_t> first_nodes_;          // Of each step.
  size_t next_updated_ = 0;
};

}  // namespace anyfer::cuda
