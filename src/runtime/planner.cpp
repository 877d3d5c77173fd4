#include "runtime/planner.hpp"

#include "passes/origins.hpp"

namespace anyfer {

std::shared_ptr<const Plan> Planner::plan(const Graph& graph) const {
  keep_in_f32(graph, f32_layers);
  return std::make_shared<const Plan>(graph, weights, precision, choose_by_timings(timings, *weights->device()));
}

}  // namespace anyfer
