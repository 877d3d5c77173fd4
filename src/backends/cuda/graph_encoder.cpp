#include "backends/cuda/graph_encoder.hpp"

#include <algorithm>

#include "backends/cuda/memory.hpp"

namespace anyfer::cuda {
namespace {

template <class Object>
std::shared_ptr<Object> owned(Object* handle, CUresult (*destroy)(Object*), const std::shared_ptr<const Gpu>& gpu) {
  return {handle, [destroy, gpu](Object* own) {
            const Gpu::Scope scope(*gpu);
            destroy(own);
          }};
}

}  // namespace

class GraphEncoder::GraphRecording final : public Recording {
 public:
  explicit GraphRecording(GraphEncoder finished) : encoder_(std::move(finished)) {}

  void launch(Stream& stream) override {
    const Gpu::Scope scope(*encoder_.gpu_);
    check(driver().cuGraphLaunch(encoder_.executable_.get(), handle_of(stream)), "launch a CUDA graph");
  }

  bool is_updatable() const override { return true; }

  Encoder& reopen(size_t step) override {
    encoder_.next_updated_ = encoder_.first_nodes_.at(step);
    return encoder_;
  }

 private:
  GraphEncoder encoder_;
};

GraphEncoder::GraphEncoder(const Gpu& gpu) : gpu_(gpu.shared_from_this()) {
  const Gpu::Scope scope(*gpu_);
  CUgraph graph = nullptr;
  check(driver().cuGraphCreate(&graph, 0), "create a CUDA graph");
  graph_ = owned(graph, driver().cuGraphDestroy, gpu_);
}

void GraphEncoder::begin_step(std::span<const int> after) {
  first_nodes_.push_back(nodes_.size());
  std::vector<int> before;
  for (int step : after) {
    for (int node : step_ends_.at(step)) {
      if (std::ranges::count(before, node) == 0) before.push_back(node);
    }
  }
  step_ends_.push_back(std::move(before));
}

bool GraphEncoder::follows_forwards() const {
  const std::vector<int>& before = executable_ ? nodes_.at(next_updated_).after : step_ends_.back();
  return !before.empty() && !nodes_[before.front()].is_backwards;
}

void GraphEncoder::add(const CUDA_KERNEL_NODE_PARAMS& kernel, bool is_backwards) {
  const Gpu::Scope scope(*gpu_);
  if (executable_) {
    check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_.at(next_updated_++).handle, &kernel),
          "update a CUDA graph");
    return;
  }
  CUgraphNode handle = nullptr;
  check(driver().cuGraphAddKernelNode(&handle, graph_.get(), nullptr, 0, &kernel), "add a kernel to a CUDA graph");
  nodes_.push_back({handle, step_ends_.back(), is_backwards});
  step_ends_.back() = {static_cast<int>(nodes_.size()) - 1};
}

std::vector<int> GraphEncoder::path_lengths() const {
  std::vector<int> before(nodes_.size()), lengths(nodes_.size(), 1);
  for (size_t node = nodes_.size(); node-- > 0;) {
    for (int earlier : nodes_[node].after) lengths[earlier] = std::max(lengths[earlier], lengths[node] + 1);
  }
  for (size_t node = 0; node < nodes_.size(); ++node) {
    for (int earlier : nodes_[node].after) before[node] = std::max(before[node], before[earlier] + 1);
    lengths[node] += before[node];
  }
  return lengths;
}

std::unique_ptr<Recording> GraphEncoder::finish() {
  const Gpu::Scope scope(*gpu_);
  const CUgraphEdgeData programmatic{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                     .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  const std::vector<int> lengths = path_lengths();
  const int longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  for (size_t node = 0; node < nodes_.size(); ++node) {
    const bool starts_early = gpu_->limits().has_programmatic_launch && lengths[node] >= longest - 1;
    for (int earlier : nodes_[node].after) {
      const CUgraphNode *from = &nodes_[earlier].handle, *to = &nodes_[node].handle;
      check(starts_early ? driver().cuGraphAddDependencies_v2(graph_.get(), from, to, &programmatic, 1)
                         : driver().cuGraphAddDependencies(graph_.get(), from, to, 1),
            "add an edge to a CUDA graph");
    }
  }
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiate(&executable, graph_.get(), 0), "instantiate a CUDA graph");
  executable_ = owned(executable, driver().cuGraphExecDestroy, gpu_);
  return std::make_unique<GraphRecording>(std::move(*this));
}

}  // namespace anyfer::cuda
