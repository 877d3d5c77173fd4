#include "backends/cuda/graph_encoder.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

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

/// Where a node stands in its graph, if all take the same time.
struct PathPlace {
  int depth = 0;  ///< The nodes before it on the longest path through it.
  int slack = 0;  ///< How many nodes that path is shorter than the critical one, which is the longest of all.

  auto operator<=>(const PathPlace&) const = default;
};

std::vector<PathPlace> find_paths(const std::vector<std::vector<int>>& after) {
  std::vector<PathPlace> places(after.size());
  std::vector<int> heights(after.size());
  int longest = 0;
  for (size_t node = 0; node < after.size(); ++node) {
    for (const int earlier : after[node]) places[node].depth = std::max(places[node].depth, places[earlier].depth + 1);
    longest = std::max(longest, places[node].depth);
  }
  for (size_t node = after.size(); node-- > 0;) {
    for (const int earlier : after[node]) heights[earlier] = std::max(heights[earlier], heights[node] + 1);
    places[node].slack = longest - places[node].depth - heights[node];
  }
  return places;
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
  const std::vector<int>& before = executable_ ? after_.at(next_updated_) : step_ends_.back();
  return !before.empty() && !nodes_[before.front()].is_backwards;
}

void GraphEncoder::add(CUDA_KERNEL_NODE_PARAMS kernel, std::vector<std::byte> parameter, bool is_backwards) {
  if (executable_) {
    const Gpu::Scope scope(*gpu_);
    void* argument = parameter.data();
    kernel.kernelParams = &argument;
    check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_.at(next_updated_++).handle, &kernel),
          "update a CUDA graph");
    return;
  }
  nodes_.push_back({nullptr, kernel, std::move(parameter), is_backwards});
  after_.push_back(std::exchange(step_ends_.back(), {static_cast<int>(after_.size())}));
}

void GraphEncoder::create_node(Node& node, std::span<const int> after, bool is_critical) {
  std::vector<std::byte> parameter = std::move(node.parameter);
  void* argument = parameter.data();
  CUDA_KERNEL_NODE_PARAMS kernel = node.kernel;
  kernel.kernelParams = &argument;
  check(driver().cuGraphAddKernelNode(&node.handle, graph_.get(), nullptr, 0, &kernel), "add a kernel to a CUDA graph");
  if (is_critical) {
    const CUkernelNodeAttrValue value{.priority = -1};
    check(driver().cuGraphKernelNodeSetAttribute(node.handle, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value),
          "give a kernel priority");
  }
  const CUgraphEdgeData programmatic{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                     .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  for (const int earlier : after) {
    const CUgraphNode *from = &nodes_[earlier].handle, *to = &node.handle;
    check(gpu_->limits().has_programmatic_launch
              ? driver().cuGraphAddDependencies_v2(graph_.get(), from, to, &programmatic, 1)
              : driver().cuGraphAddDependencies(graph_.get(), from, to, 1),
          "add an edge to a CUDA graph");
  }
}

std::unique_ptr<Recording> GraphEncoder::finish() {
  const Gpu::Scope scope(*gpu_);
  const std::vector<PathPlace> places = find_paths(after_);
  std::vector<size_t> order(nodes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t node) { return places[node]; });
  const auto is_critical = [](const PathPlace& place) { return place.slack <= 1; };
  const bool has_side_branches = !std::ranges::all_of(places, is_critical);
  for (const size_t node : order)
    create_node(nodes_[node], after_[node], has_side_branches && is_critical(places[node]));
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiate(&executable, graph_.get(),
                                    has_side_branches ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0),
        "instantiate a CUDA graph");
  executable_ = owned(executable, driver().cuGraphExecDestroy, gpu_);
  return std::make_unique<GraphRecording>(std::move(*this));
}

}  // namespace anyfer::cuda
