// Fits the constants of the CUDA kernels' cost models to timings, and prints them as they stand in the sources.
//
//   fit_costs time MODEL[:BATCH[:PRECISION]]... > timings.jsonl    on the GPU
//   fit_costs fit timings.jsonl...                                 anywhere, with the models at the same paths
//
// docs/architecture.md has the method.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "least_squares.hpp"
#include "passes/regions.hpp"
#include "runtime/devices.hpp"
#include "runtime/model.hpp"
#include "runtime/step_facts.hpp"
#include "runtime/step_runner.hpp"

namespace anyfer::cuda {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, architecture, multiprocessors, shared_bytes, has_programmatic_launch,
                                   multiprocessor_shared_bytes, multiprocessor_threads)

namespace {

using Json = nlohmann::json;

/// From MODEL[:BATCH[:PRECISION]].
struct Case {
  Graph graph;
  Precision precision = Precision::f16;
  Doubling doubling = Doubling::copied;

  Case(const std::string& name, const Limits& limits) {
    const std::vector<std::string> fields = split(name, ":");
    if (fields.size() > 2) precision = precision_named(fields[2]).value();
    if (fuses_doubling(precision, limits)) doubling = Doubling::free;
    graph = Model(fields.at(0)).graph({.batch = fields.size() > 1 ? std::stoll(fields[1]) : 1}, doubling);
  }
};

Offers all_offers(const Step& step, const Limits& limits) {
  return step.parts.empty() ? offers_for(step, limits) : offers_for_region(step, limits).offers;
}

/// Prints a line for each step that is not among `seen`, with the times of those of its kernels that have a fitted
/// model.
void time_steps(const std::string& name, const ExecutionPlan& plan, const std::vector<Tensor>& inputs,
                const Limits& limits, std::set<std::string>& seen) {
  constexpr double kHopeless = 2;  // Times the best estimate.
  StepRunner runner(plan, inputs);
  for (size_t index = 0; index < plan.schedule().steps.size(); ++index) {
    const Step& step = plan.schedule().steps[index];
    runner.run(index);
    if (!seen.insert(describe_problem(step)).second) continue;
    const Offers offers = all_offers(step, limits);
    const std::vector<Candidate> candidates = candidates_for(plan.device(), step);
    const double best_us = std::ranges::min(candidates, {}, &Candidate::estimated_us).estimated_us;
    Json times = Json::object();
    std::vector<std::unique_ptr<Kernel>> kernels;  // Alive together, to share their packed weights.
    for (size_t i = 0; i < offers.size(); ++i) {
      if (offers[i].cost.model.empty() || offers[i].estimated_us > kHopeless * best_us) continue;
      times[candidates[i].name] = runner.time(index, *kernels.emplace_back(candidates[i].prepare(plan.weights())));
    }
    if (!times.empty())
      std::cout << Json{{"case", name}, {"limits", limits}, {"problem", describe_problem(step)}, {"us", times}} << '\n'
                << std::flush;
  }
}

void take_timings(std::span<const std::string> names) {
  constexpr double kHopelessRegion = 1.3;  // Times the estimate for its steps apart.
  const auto weights = std::make_shared<WeightStore>(open_device("cuda:0").device);
  const Limits limits = std::make_shared<Gpu>(0)->limits();
  std::set<std::string> seen;
  for (const std::string& name : names) {
    const Case timed(name, limits);
    const ExecutionPlan usual(timed.graph, weights, timed.precision);  // It also keeps the weights packed.
    const std::vector<Tensor> inputs = random_inputs(usual);
    // Regions overlap, so each plan takes some that are not timed yet, and the last has none.
    for (bool has_regions = true; std::exchange(has_regions, false);) {
      const auto choose = [&](const Step& step, const std::vector<Candidate>& candidates) -> size_t {
        if (step.parts.empty()) return choose_cheapest(step, candidates);
        const double fused_us =
            std::ranges::min(std::span(candidates).subspan(1), {}, &Candidate::estimated_us).estimated_us;
        if (fused_us > kHopelessRegion * candidates[0].estimated_us || seen.contains(describe_problem(step))) return 0;
        has_regions = true;
        return 1;
      };
      time_steps(name, ExecutionPlan(timed.graph, weights, timed.precision, choose), inputs, limits, seen);
    }
  }
}

struct Timing {
  CostFormula cost;
  double us = 0;
  double weight = 1;
  double estimate = cost.us();  ///< With the latest constants.
};

/// The timed kernels of one step.
using Problem = std::vector<Timing>;

std::map<std::string, Step> steps_by_problem(const Case& timed) {
  const Schedule schedule = make_steps(timed.graph, timed.precision, timed.doubling);
  const std::vector<std::vector<int>> readers = find_readers(schedule);
  std::map<std::string, Step> steps;
  for (int first = 0; first < std::ssize(schedule.steps); ++first) {
    steps[describe_problem(schedule.steps[first])] = schedule.steps[first];
    for (const Region& region : regions_from(schedule, readers, first, kLongestRegion))
      steps[describe_problem(region.step)] = region.step;
  }
  return steps;
}

/// Kernels and steps that are no longer on offer are passed over.
std::vector<Problem> read_timings(std::span<const std::string> paths) {
  std::vector<Problem> problems;
  std::string loaded;
  std::map<std::string, Step> steps;
  for (const std::string& path : paths) {
    std::ifstream file(path);
    if (!file) fail("cannot read {}", path);
    for (std::string line; std::getline(file, line);) {
      const Json entry = Json::parse(line);
      if (entry.at("case") != loaded) steps = steps_by_problem(Case(loaded = entry.at("case"), entry.at("limits")));
      const auto step = steps.find(entry.at("problem"));
      if (step == steps.end()) continue;
      Problem problem;
      for (const Offer& offer : all_offers(step->second, entry.at("limits"))) {
        const auto us = entry.at("us").find(offer.launch.function + offer.details);
        if (us != entry.at("us").end() && !offer.cost.model.empty()) problem.push_back({offer.cost, *us});
      }
      if (problem.empty()) continue;
      // Only the order among the fastest decides anything, so those count most.
      const double best_us = std::ranges::min(problem, {}, &Timing::us).us;
      for (Timing& timing : problem) timing.weight = best_us / timing.us;
      problems.push_back(std::move(problem));
    }
  }
  return problems;
}

/// By how many percent the kernels with the least estimates are slower than the fastest, as a mean over the steps.
double loss_of(const std::vector<Problem>& problems) {
  double sum = 0;
  for (const Problem& problem : problems) {
    sum += std::ranges::min(problem, {}, &Timing::estimate).us / std::ranges::min(problem, {}, &Timing::us).us - 1;
  }
  return 100 * sum / problems.size();
}

/// Fits the logarithms, which keeps the constants positive. Only likely kernels are timed, so a pull towards the old
/// constants keeps the others from coming to look cheap. Then it nudges each constant, for as long as the choices gain
/// more than the estimates lose.
void fit_model(const std::vector<Timing*>& timings, const std::vector<Problem>& problems) {
  constexpr double kPull = 1, kErrorShare = 0.5, kLeastGain = 0.01;
  const auto is_concerned = [&](const Problem& problem) {
    return std::ranges::any_of(problem,
                               [&](const Timing& timing) { return timing.cost.model == timings[0]->cost.model; });
  };
  const auto problem_count = std::ranges::count_if(problems, is_concerned);
  const CostFormula before = timings[0]->cost;
  const auto constants_at = [&](std::span<const double> point) {
    std::vector<double> constants = before.constants;
    for (size_t i = 0; i < constants.size(); ++i) constants[i] *= std::exp(point[i]);
    return constants;
  };
  const Residuals residuals_at = [&](std::span<const double> point) {
    const std::vector<double> constants = constants_at(point);
    std::vector<double> residuals;
    residuals.reserve(timings.size() + point.size());
    for (const Timing* timing : timings)
      residuals.push_back(timing->weight * std::log(timing->cost.evaluate(constants) / timing->us));
    for (const double change : point) residuals.push_back(kPull * change);
    return residuals;
  };
  const auto error_percent = [&] {
    double sum = 0, weights = 0;
    for (const Timing* timing : timings)
      sum += timing->weight * std::abs(std::log(timing->estimate / timing->us)), weights += timing->weight;
    return 100 * sum / weights;
  };

  const double error_before = error_percent();
  const auto score_with = [&](const std::vector<double>& constants) {
    for (Timing* timing : timings) timing->estimate = timing->cost.evaluate(constants);
    return loss_of(problems) * problems.size() / problem_count + kErrorShare * error_percent();
  };
  std::vector<double> constants =
      constants_at(least_squares(residuals_at, std::vector<double>(before.constants.size())));
  double score = score_with(constants);
  for (double previous = INFINITY; score < std::exchange(previous, score) - kLeastGain;) {
    for (double& constant : constants) {
      for (const double factor : {0.5, 2.0, 0.75, 1.33, 0.9, 1.11}) {
        const double kept = std::exchange(constant, constant * factor), tried = score_with(constants);
        if (tried < score - kLeastGain) {
          score = tried;
        } else {
          constant = kept;
        }
      }
    }
  }
  score_with(constants);
  std::vector<std::string> fields = split(before.names, ",");
  for (size_t i = 0; i < fields.size(); ++i) fields[i] = text(".{} = {:.3g}", fields[i], constants[i]);
  std::cout << text("// {} timings, with a mean error of {:.1f}%, from {:.1f}%\n{}{{{}}};\n", timings.size(),
                    error_percent(), error_before, before.model, joined(fields, ", "));
}

void fit(std::span<const std::string> paths) {
  std::vector<Problem> problems = read_timings(paths);
  if (problems.empty()) fail("no timing is of a kernel that is on offer");
  const double loss_before = loss_of(problems);
  std::map<std::string_view, std::vector<Timing*>> by_model;
  for (Problem& problem : problems) {
    for (Timing& timing : problem) by_model[timing.cost.model].push_back(&timing);
  }
  for (const auto& [model, timings] : by_model) fit_model(timings, problems);
  std::cout << text("// Over {} steps, the choice is {:.1f}% slower than the best, from {:.1f}%\n", problems.size(),
                    loss_of(problems), loss_before);
}

}  // namespace
}  // namespace anyfer::cuda

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.size() < 2 || (arguments[0] != "time" && arguments[0] != "fit")) {
    std::cerr << "usage: fit_costs time MODEL[:BATCH[:PRECISION]]... | fit_costs fit TIMINGS...\n";
    return 2;
  }
  (arguments[0] == "time" ? anyfer::cuda::take_timings : anyfer::cuda::fit)(std::span(arguments).subspan(1));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
