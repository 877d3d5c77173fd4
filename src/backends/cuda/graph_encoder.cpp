#include "backends/cuda/graph_encoder.hpp"

#include <algorithm>

#include "backends/cuda/memory.hpp"

namespace anyfer::cuda {
namespace {

class GraphRecording final : public Recording {
 public:
  GraphRecording(const Gpu& gpu, CUgraph graph) : gpu_(gpu.shared_from_this()) {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuGraphInstantiate(&executable_, graph, 0), "instantiate a CUDA graph");
  }
  GraphRecording(const GraphRecording&) = delete;
  GraphRecording& operator=(const GraphRecording&) = delete;
  ~GraphRecording() override {
    const Gpu::Scope scope(*gpu_);
    driver().cuGraphExecDestroy(executable_);
  }

  void launch(Stream& stream) override {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuGraphLaunch(executable_, handle_of(stream)), "launch a CUDA graph");
  }

  bool holds_only_pointers() const override { return true; }

 private:
  std::shared_ptr<const Gpu> gpu_;
  CUgraphExec executable_ = nullptr;
};

}  // namespace

GraphEncoder::GraphEncoder(const Gpu& gpu) : gpu_(gpu.shared_from_this()) {
  const Gpu::Scope scope(*gpu_);
  check(driver().cuGraphCreate(&graph_, 0), "create a CUDA graph");
}

GraphEncoder::~GraphEncoder() {
  const Gpu::Scope scope(*gpu_);
  driver().cuGraphDestroy(graph_);
}

void GraphEncoder::begin_step(std::span<const int> after) {
  std::vector<CUgraphNode> before;
  for (int step : after) {
    for (CUgraphNode node : step_ends_.at(step)) {
      if (std::ranges::count(before, node) == 0) before.push_back(node);
    }
  }
  step_ends_.push_back(std::move(before));
}

bool GraphEncoder::follows_forwards() const {
  return !step_ends_.back().empty() && !backwards_.contains(step_ends_.back().front());
}

void GraphEncoder::add(const CUDA_KERNEL_NODE_PARAMS& kernel, bool is_backwards) {
  const Gpu::Scope scope(*gpu_);
  std::vector<CUgraphNode>& before = step_ends_.back();
  const size_t plain_edges = gpu_->limits().has_programmatic_launch ? 0 : before.size();
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddKernelNode(&node, graph_, plain_edges > 0 ? before.data() : nullptr, plain_edges, &kernel),
        "add a kernel to a CUDA graph");
  const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                             .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  for (size_t i = plain_edges; i < before.size(); ++i) {
    check(driver().cuGraphAddDependencies_v2(graph_, &before[i], &node, &edge, 1), "add an edge to a CUDA graph");
  }
  if (is_backwards) backwards_.insert(node);
  before = {node};
}

std::unique_ptr<Recording> GraphEncoder::finish() { return std::make_unique<GraphRecording>(*gpu_, graph_); }

}  // namespace anyfer::cuda
