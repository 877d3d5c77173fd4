#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/inspection.hpp"
#include "cli/output_paths.hpp"
#include "cli/setup.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "runtime/hetero.hpp"
#include "runtime/profile.hpp"
#include "runtime/runner.hpp"
#include "runtime/step_facts.hpp"
#include "runtime/step_runner.hpp"
#include "vision/recognition.hpp"
#include "vision/settings.hpp"

namespace anyfer::cli {
namespace {

Json describe(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) {
    list.push_back({{"name", name}, {"dtype", name_of(type.dtype)}, {"shape", type.shape}});
  }
  return list;
}

Json describe(const Operand& operand) {
  return {{"dtype", name_of(operand.dtype)}, {"shape", operand.shape()}, {"strides", operand.view.strides}};
}

const char* precision_of(const ExecutionPlan& plan, size_t step) {
  return plan.kernel(step).multiplies_in_bf16() ? name_of(Precision::bf16)
                                                : name_of(working_type(plan.schedule().steps[step]));
}

/// `first` is the number of the plan's first step.
Json describe_step(const ExecutionPlan& plan, size_t index, int first) {
  const Step& step = plan.schedule().steps[index];
  Json inputs = Json::array();
  for (const Operand& input : step.inputs) inputs.push_back(describe(input));
  std::vector<int> after = plan.schedule().after[index];
  for (int& earlier : after) earlier += first;
  Json facts{{"layers", step.fused_layers},
             {"operation", describe_operation(step)},
             {"device", place_of(plan, index).device},
             {"kernel", plan.kernel_name(index)},
             {"precision", precision_of(plan, index)},
             {"inputs", inputs},
             {"output", describe(step.output)},
             {"after", after},
             {"flops", flops_of(step)},
             {"bytes", bytes_of(step)}};
  if (step.has_side_output) facts["side_output"] = describe(*step.outputs()[1]);
  return facts;
}

using Places = std::vector<Runner::Placement>;

Json describe_memory(const Places& places) {
  size_t arena_bytes = 0, port_bytes = 0;
  for (const Port& port : places[0].plan->inputs()) port_bytes += port.type.bytes();
  for (const Runner::Placement& place : places) {
    arena_bytes += place.plan->schedule().arena_bytes;
    for (const Port& port : place.plan->outputs()) port_bytes += port.type.bytes();
  }
  return {{"weights", places[0].plan->weights().bytes()}, {"arena", arena_bytes}, {"inputs_and_outputs", port_bytes}};
}

/// Null for a model without quantised layers.
Json describe_quantisation(const Model& model, const Places& places) {
  const size_t layers = model.quantised_layers();
  if (layers == 0) return nullptr;
  std::set<std::string> precisions;
  for (const Runner::Placement& place : places) {
    const std::vector<Step>& steps = place.plan->schedule().steps;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (is_product(steps[i])) precisions.insert(precision_of(*place.plan, i));
    }
  }
  return {{"layers", layers}, {"products_run_in", precisions}};
}

void add_candidates(const ExecutionPlan& plan, Json& steps) {
  for (size_t index = 0; index < steps.size(); ++index) {
    for (const Candidate& candidate : candidates_for(plan.device(), plan.schedule().steps[index])) {
      steps[index]["candidates"].push_back(
          {{"kernel", candidate.name}, {"estimated_us", rounded(candidate.estimated_us, 3)}});
    }
    if (!plan.why_not_fused(index).empty()) steps[index]["why_not_fused"] = plan.why_not_fused(index);
  }
}

/// The steps begin at `clock_us`, which is moved to their end.
void add_profile(const std::vector<StepProfile>& profiles, Json& steps, double& clock_us) {
  const double first_us = clock_us;
  for (size_t index = 0; index < steps.size(); ++index) {
    const auto& [us, start_us, candidate_us] = profiles[index];
    Json& step = steps[index];
    step["us"] = rounded(us, 3);
    step["start_us"] = rounded(first_us + start_us, 3);
    clock_us = std::max(clock_us, first_us + start_us + us);
    step["gflop_per_s"] = rounded(step["flops"].get<double>() / us / 1000, 3);
    step["gb_per_s"] = rounded(step["bytes"].get<double>() / us / 1000, 3);
    for (size_t i = 0; i < candidate_us.size(); ++i) step["candidates"][i]["us"] = rounded(candidate_us[i], 3);
  }
}

Json describe_steps(const Places& places, bool with_candidates, bool with_profile) {
  Json all = Json::array();
  double clock_us = 0;
  for (const Runner::Placement& place : places) {
    const ExecutionPlan& plan = *place.plan;
    Json steps = Json::array();
    while (steps.size() < plan.schedule().steps.size()) steps.push_back(describe_step(plan, steps.size(), all.size()));
    if (with_candidates) add_candidates(plan, steps);
    if (with_profile) add_profile(profile(plan, with_candidates), steps, clock_us);
    all.insert(all.end(), steps.begin(), steps.end());
  }
  return all;
}

Json describe_host_layers(const Places& places) {
  Json layers = Json::array();
  size_t steps = 0;
  for (const Runner::Placement& place : places) {
    steps += place.plan->schedule().steps.size();
    for (const Layer* layer : place.host_layers) {
      layers.push_back({{"name", layer->name}, {"type", layer->type}, {"before_step", steps}});
    }
  }
  return layers;
}

/// Under hetero:, what goes to another device for a step, and what comes back.
Json describe_copies(const Places& places) {
  Json copies = Json::array();
  size_t number = 0;
  for (const Runner::Placement& place : places) {
    for (size_t step = 0; step < place.plan->schedule().steps.size(); ++step, ++number) {
      const auto [device, bytes_in, bytes_out] = place_of(*place.plan, step);
      if (bytes_out == 0) continue;
      copies.push_back({{"step", number}, {"device", device}, {"bytes_in", bytes_in}, {"bytes_out", bytes_out}});
    }
  }
  return copies;
}

/// The text of each setting, as its option takes it; for a model that no head reads, the reason.
Json describe_detector(const Model& model, Runner& runner, const DetectorOptions& options) {
  try {
    const DetectorOptions resolved = recognise(model, runner, options).settings;
    Json settings = Json::object();
    for (const Setting& setting : all_settings()) {
      if (const std::optional<std::string> value = setting.print(resolved)) settings[setting.name] = *value;
    }
    return {{"detector", settings}};
  } catch (const Error& error) {
    if (!as_metadata(options).empty() || options.labels_path || options.anchors_path) throw;
    return {{"detector", nullptr}, {"no_detector", error.what()}};
  }
}

Json describe_run(const Setup& setup, const DetectorOptions& detector, bool with_candidates, bool with_profile) {
  Runner runner(*setup.model, setup.device(), setup.plan_options);
  const ExecutionPlan& plan = runner.plan();
  setup.announce(plan);
  Json description = describe_detector(*setup.model, runner, detector);
  if (runner.is_segmented()) runner.run(random_inputs(plan));  // Only a run tells the later segments' shapes.
  const Places places = runner.placement();
  description.update({{"inputs", describe(plan.inputs())},
                      {"outputs", describe(runner.outputs())},
                      {"device", plan.device().info().id},
                      {"precision", name_of(plan.precision())},
                      {"memory_bytes", describe_memory(places)},
                      {"quantised", describe_quantisation(*setup.model, places)},
                      {"host_layers", describe_host_layers(places)},
                      {"steps", describe_steps(places, with_candidates, with_profile)},
                      {"copies", describe_copies(places)}});
  return description;
}

}  // namespace

int inspect(const InspectArguments& arguments) {
  const Setup setup = set_up(arguments.model, arguments);
  if (arguments.trace) refuse_to_overwrite(setup.model->files(), {*arguments.trace});
  const Network& network = setup.model->network();
  Json inspection = {{"model", arguments.model},
                     {"inputs", describe(network.inputs)},
                     {"outputs", describe(network.outputs)},
                     {"metadata", network.metadata}};

  const bool with_profile = arguments.profile || arguments.trace;
  if (setup.has_shapes() || with_profile || arguments.candidates || arguments.tune) {
    inspection.update(describe_run(setup, arguments.detector, arguments.candidates, with_profile));
  } else {
    print_note("give the input's size with --shape to see the steps and the detector's settings");
  }

  if (arguments.trace) {
    const std::string trace = to_text(trace_of(inspection));
    write_file(*arguments.trace, std::as_bytes(std::span(trace)));
  }
  arguments.json ? print_json(inspection) : print_inspection(inspection);
  return kExitDone;
}

}  // namespace anyfer::cli
