#include "backends/vulkan/self_test.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backends/vulkan/self_test_cases.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

constexpr std::byte kPoison{0xFF};  // NaN as f32 and as f16.

/// A case on the device.
struct Problem {
  const Step& step;
  std::vector<float> expected;
  std::vector<std::unique_ptr<Buffer>> buffers;
  Bindings bindings;
};

struct Trial {
  const Problem& problem;
  std::string name;
  std::unique_ptr<Kernel> kernel;
};

std::string family_of(const std::string& name) { return name.substr(0, name.find(' ')); }

Problem upload(const TestCase& test, Device& device, Stream& stream) {
  const Step& step = test.step;
  const TensorType output{step.output.dtype, step.output.shape()};
  Problem problem{step, run_reference(step.op, test.inputs, output).to_floats()};
  const auto allocate = [&](const TensorType& type) {
    return Address{problem.buffers.emplace_back(device.allocate(type.bytes())).get()};
  };
  problem.bindings.output = allocate(output);
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    Tensor storage(test.inputs[i].type());
    write_view(storage, step.inputs[i].view, test.inputs[i]);
    stream.upload(problem.bindings.inputs.emplace_back(allocate(storage.type())), storage.bytes());
  }
  return problem;
}

std::unique_ptr<Recording> record(std::span<const Trial> trials, Device& device) {
  const std::unique_ptr<Encoder> encoder = device.create_encoder();
  for (const Trial& trial : trials) {
    encoder->begin_step({});
    trial.kernel->record(*encoder, trial.problem.bindings);
  }
  return encoder->finish();
}

/// Recording compiles, on all cores when there is much to record. Returns the driver's refusal, if any.
std::string try_to_compile(std::span<const Trial> trials, Device& device) {
  try {
    record(trials, device);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

/// Returns what is wrong, if anything.
std::string run(const Trial& trial, Device& device, Stream& stream) {
  const Problem& problem = trial.problem;
  const Operand& output = problem.step.output;
  Tensor storage({output.dtype, output.shape()});
  std::ranges::fill(storage.bytes(), kPoison);
  stream.upload(problem.bindings.output, storage.bytes());
  const std::unique_ptr<Recording> recording = record({&trial, 1}, device);
  recording->launch(stream);
  stream.download(storage.bytes(), problem.bindings.output);

  const std::vector<float> found = read_view(storage, output.view).to_floats();
  const float tolerance = output.dtype == DType::f16 ? 1e-2F : 2e-4F;
  for (size_t i = 0; i < found.size(); ++i) {
    const float wanted = problem.expected[i];
    if (!(std::abs(found[i] - wanted) <= tolerance * (1 + std::abs(wanted))))
      return text("\"{}\" in {} gave {} for element {}, not {}", trial.name, name_of(problem.step.precision), found[i],
                  i, wanted);
  }
  return "";
}

}  // namespace

std::vector<FamilyResult> run_self_test(const std::shared_ptr<Device>& device, bool is_thorough) {
  const std::vector<TestCase> cases = self_test_cases();
  WeightStore weights(device);
  std::vector<Problem> problems;
  problems.reserve(cases.size());  // Trials refer to them.
  std::vector<Trial> trials;
  const std::unique_ptr<Stream> stream = device->create_stream();
  for (const TestCase& test : cases) {
    const Problem& problem = problems.emplace_back(upload(test, *device, *stream));
    std::vector<Candidate> candidates = device->candidates(test.step);
    std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
    std::set<std::string> families;
    for (const Candidate& candidate : candidates) {
      if (families.insert(family_of(candidate.name)).second || is_thorough)
        trials.push_back({problem, candidate.name, candidate.prepare(weights)});
    }
  }

  const bool all_compile = try_to_compile(trials, *device).empty();
  std::map<std::string, FamilyResult> by_family;
  for (const Trial& trial : trials) {
    FamilyResult& result = by_family[family_of(trial.name)];
    result.family = family_of(trial.name);
    ++result.runs;
    if (result.problem.empty() && !all_compile) result.problem = try_to_compile({&trial, 1}, *device);
    if (result.problem.empty())
      result.problem = in_context(text("testing \"{}\"", trial.name), [&] { return run(trial, *device, *stream); });
  }
  std::vector<FamilyResult> results;
  results.reserve(by_family.size());
  for (const auto& [family, result] : by_family) results.push_back(result);
  return results;
}

}  // namespace anyfer::vulkan
