#include "runtime/verify.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "cli/input_files.hpp"
#include "runtime/runner.hpp"
#include "runtime/step_facts.hpp"
#include "runtime/step_runner.hpp"

namespace anyfer::cli {
namespace {

/// The smallest difference can tip a rounding by a whole level, and later layers spread that.
constexpr double kQuantisedTolerance = 5e-2;

const char* cause_of(const Departure& departure) {
  if (std::isinf(departure.distance.error)) return "non_finite";
  return departure.is_accumulated ? "accumulated" : "step";
}

/// JSON has no infinity, so such an error becomes null.
void print_as_json(const Verdict& verdict, const ExecutionPlan& plan, size_t first_step) {
  Json outputs = Json::array(), departure;
  for (const auto& [error, tolerance] : verdict.outputs) {
    outputs.push_back({{"name", plan.outputs()[outputs.size()].name}, {"error", error}, {"tolerance", tolerance}});
  }
  if (const std::optional<Departure>& found = verdict.departure) {
    departure = {{"step", first_step + found->step},
                 {"layer", plan.schedule().steps[found->step].layer},
                 {"kernel", plan.kernel_name(found->step)},
                 {"cause", cause_of(*found)},
                 {"error", found->distance.error}};
  }
  print_json({{"device", plan.device().info().id},
              {"precision", name_of(plan.precision())},
              {"agrees", verdict.agrees()},
              {"outputs", outputs},
              {"worst_step_error", verdict.worst_step_error},
              {"departure", departure}});
}

std::string describe(const Distance& distance) {
  if (std::isinf(distance.error)) return "infinite or NaN values differ from the reference";
  return text("error {:.1e}, {} {:.1e}", distance.error, distance.is_within() ? "within" : "above", distance.tolerance);
}

void print_departure(const Departure& departure, const ExecutionPlan& plan, size_t first_step) {
  const Step& step = plan.schedule().steps[departure.step];
  print_result(text("first departure: layer \"{}\" (step {}: {}; kernel {}): {}", step.layer,
                    first_step + departure.step, describe_operation(step), plan.kernel_name(departure.step),
                    describe(departure.distance)));
  if (departure.is_accumulated) print_result("each step is right for its own inputs, but their errors add up");
  if (plan.precision() != Precision::f32) {
    print_note(departure.is_accumulated ? "hint: try --keep-f32 on the layers before it, or --precision f32"
                                        : "hint: try --keep-f32 on this layer and those that read it");
  }
}

void print_as_text(const Verdict& verdict, const ExecutionPlan& plan, size_t first_step) {
  for (size_t index = 0; index < verdict.outputs.size(); ++index) {
    print_result(text("output {}: {}", plan.outputs()[index].name, describe(verdict.outputs[index])));
  }
  if (verdict.departure) {
    print_departure(*verdict.departure, plan, first_step);
  } else {
    print_result(
        text("{} steps: error at most {:.1e}", first_step + plan.schedule().steps.size(), verdict.worst_step_error));
  }
  print_result(text("{} {} with the reference", plan.device().info().id, verdict.agrees() ? "agrees" : "disagrees"));
}

}  // namespace

int verify(const VerifyArguments& arguments) {
  Setup setup = set_up(arguments.model, arguments);
  std::vector<Tensor> inputs;
  if (!arguments.input_files.empty()) inputs = read_inputs(arguments.input_files, setup);
  Runner runner(*setup.model, setup.device(), setup.plan_options);
  setup.announce(runner.plan());
  if (inputs.empty()) inputs = random_inputs(runner.plan());
  for (size_t index = 0; index < inputs.size(); ++index) runner.set_input(index, inputs[index]);
  // With f16 asked for by name, a run would end at an overflow, which the comparison below locates and explains.
  if (runner.is_segmented() || setup.plan_options.precision != Precision::f16) runner.run();

  Tolerances tolerances{arguments.tolerance, arguments.tolerance};
  if (!arguments.tolerance && setup.model->quantised_layers() > 0) tolerances.accumulated = kQuantisedTolerance;

  // Each segment is checked on what it read in that run. The first to disagree is reported, or else the last.
  const std::vector<Runner::Placement> places = runner.placement();
  size_t first_step = 0;
  double worst_step_error = 0;
  for (size_t segment = 0;; ++segment) {
    const auto& [plan, graph, host_layers] = places[segment];
    Verdict verdict = anyfer::verify(graph ? *graph : setup.model->graph(setup.plan_options), plan,
                                     runner.inputs_of(segment), tolerances);
    verdict.worst_step_error = worst_step_error = std::max(worst_step_error, verdict.worst_step_error);
    if (!verdict.agrees() || segment + 1 == places.size()) {
      (arguments.json ? print_as_json : print_as_text)(verdict, *plan, first_step);
      return verdict.agrees() ? kExitDone : kExitFailed;
    }
    first_step += plan->schedule().steps.size();
  }
}

}  // namespace anyfer::cli
