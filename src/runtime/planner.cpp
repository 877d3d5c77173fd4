#include "runtime/planner.hpp"

#include "passes/origins.hpp"

namespace anyfer {

std::shared_ptr<const ExecutionPlan> Planner::plan(Graph graph) const {
  keep_in_f32(graph, f32_layers);
  return std::make_shared<const ExecutionPlan>(std::move(graph), weights, precision,
                                               choose_by_timings(timings, *weights->device()));
}

}  // namespace anyfer
