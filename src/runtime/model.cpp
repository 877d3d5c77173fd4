#include "runtime/model.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "import/import.hpp"
#include "operators/segment.hpp"
#include "operators/specialise.hpp"
#include "passes/optimise.hpp"
#include "passes/rebatch.hpp"

namespace anyfer {
namespace {

void check_names(const Network& network, const PlanOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(network.inputs, name, &Port::name) > 0) continue;
    std::string names;
    for (const Port& input : network.inputs) names += text("{}\"{}\"", names.empty() ? "" : ", ", input.name);
    fail("there is no input \"{}\"; the inputs are {}", name, names);
  }
}

/// The shape that the caller wants an input to have.
Shape wanted_shape(const Port& input, const PlanOptions& options) {
  const auto given = options.shapes.find(input.name);
  Shape shape = given == options.shapes.end() ? input.type.shape : given->second;
  if (!shape.empty() && (options.batch > 0 || shape[0] == kUnknownDim)) shape[0] = std::max<int64_t>(options.batch, 1);
  if (std::ranges::count(shape, kUnknownDim) > 0) {
    fail("input \"{0}\" is {1}: give its size with --shape {0}=...", input.name, to_string(input.type));
  }
  return shape;
}

/// The batch that is wanted of a network which was exported for a single item; else 0.
int64_t forced_batch(const Network& network, const std::vector<Shape>& shapes) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Shape& declared = network.inputs[i].type.shape;
    if (declared.empty() || declared[0] != 1 || shapes[i].empty() || shapes[i][0] != shapes[0][0]) return 0;
  }
  return !shapes.empty() && shapes[0][0] > 1 ? shapes[0][0] : 0;
}

/// The graph of the first segment. If others follow, that segment is left in `segment`.
Graph specialise_for(const Network& network, const PlanOptions& options, std::shared_ptr<const Segment>& segment) {
  check_names(network, options);
  std::vector<Shape> shapes;
  shapes.reserve(network.inputs.size());
  for (const Port& input : network.inputs) shapes.push_back(wanted_shape(input, options));
  const int64_t batch = forced_batch(network, shapes);
  if (batch == 0) {
    const auto first = std::make_shared<const Segment>(network, shapes);
    if (!first->is_last()) segment = first;
    return first->graph();
  }
  for (Shape& shape : shapes) shape[0] = 1;
  return rebatch(optimise(specialise(network, shapes)), batch);  // Its reshapes would hide patterns from the passes.
}

}  // namespace

Model::Model(const std::string& path) : path_(path), network_(import_network(path)) {
  in_context(path_, [&] { check_operators(network_); });
}

std::shared_ptr<const Plan> Model::plan(const std::shared_ptr<Device>& device, const PlanOptions& options) {
  const SegmentPlan first = plan_first_segment(device, options);
  if (first.segment) in_context(path_, [&] { first.segment->require_last(); });
  return first.plan;
}

SegmentPlan Model::plan_first_segment(const std::shared_ptr<Device>& device, const PlanOptions& options) {
  return in_context(path_, [&] {
    SegmentPlan first;
    const Graph graph = specialise_for(network_, options, first.segment);
    first.plan = std::make_shared<const Plan>(graph, weights_on(device), options.precision);
    return first;
  });
}

std::shared_ptr<WeightStore> Model::weights_on(const std::shared_ptr<Device>& device) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<WeightStore> weights = weights_[device.get()].lock();
  if (!weights) weights_[device.get()] = weights = std::make_shared<WeightStore>(device);
  return weights;
}

}  // namespace anyfer
