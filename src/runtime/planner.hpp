#pragma once

#include "runtime/tuner.hpp"

namespace anyfer {

/// Plans graphs for one device, all in the same way. It does not depend on the model that it came from.
struct Planner {
  std::shared_ptr<WeightStore> weights;
  std::optional<Precision> precision;
  std::vector<std::string> f32_layers;
  Timings timings;

  std::shared_ptr<const ExecutionPlan> plan(Graph graph) const;
};

}  // namespace anyfer
