#include "backends/vulkan/self_test.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <list>
#include <sstream>

#include "backends/vulkan/cache_file.hpp"
#include "backends/vulkan/gpu_device.hpp"
#include "backends/vulkan/self_test_cases.hpp"
#include "backends/vulkan/speed.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

constexpr std::byte kPoison{0xFF};  // NaN as f32 and as f16.
/// The file has lines of "speed NUMBER" and "failed FAMILY", or else one of "lost MESSAGE".
constexpr std::string_view kOutcomeExtension = "tested";

/// A case on the device.
struct Problem {
  const Step& step;
  std::vector<float> expected;
  std::vector<std::unique_ptr<Buffer>> buffers;
  Bindings bindings;
};

struct Trial {
  const Problem& problem;
  std::string family, name;
  std::unique_ptr<Kernel> kernel;
};

std::set<std::string> failed_among(const std::vector<FamilyResult>& results) {
  std::set<std::string> families;
  for (const FamilyResult& result : results) {
    if (!result.problem.empty()) families.insert(result.family);
  }
  return families;
}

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
    // A number between two bytes may be rounded to either.
    if (!(std::abs(found[i] - wanted) <= (is_byte(output.dtype) ? 1 : tolerance * (1 + std::abs(wanted)))))
      return text("\"{}\" in {} gave {} for element {}, not {}", trial.name, name_of(problem.step.precision), found[i],
                  i, wanted);
  }
  return "";
}

/// Adds the families that the device offers and that are not among the results yet.
void test_families(const std::shared_ptr<GpuDevice>& device, bool is_thorough, std::vector<FamilyResult>& results) {
  const std::vector<TestCase> cases = self_test_cases();
  WeightStore weights(device);
  std::list<Problem> problems;
  std::vector<Trial> trials;
  const std::unique_ptr<Stream> stream = device->create_stream();
  for (const TestCase& test : cases) {
    const Problem& problem = problems.emplace_back(upload(test, *device, *stream));
    Offers offers = device->offers(test.step);
    std::ranges::stable_sort(offers, {}, &Offer::estimated_us);
    std::set<std::string> families;
    for (const Offer& offer : offers) {
      if (std::ranges::count(results, offer.family, &FamilyResult::family) > 0) continue;
      if (families.insert(offer.family).second || is_thorough)
        trials.push_back({problem, offer.family, offer.family + offer.details, device->prepare(offer, weights)});
    }
  }

  const bool all_compile = try_to_compile(trials, *device).empty();
  for (const Trial& trial : trials) {
    auto result = std::ranges::find(results, trial.family, &FamilyResult::family);
    if (result == results.end()) result = results.insert(result, {trial.family});
    ++result->runs;
    if (result->problem.empty() && !all_compile) result->problem = try_to_compile({&trial, 1}, *device);
    if (result->problem.empty())
      result->problem = in_context(text("testing \"{}\"", trial.name), [&] { return run(trial, *device, *stream); });
  }
}

std::vector<FamilyResult> run_self_test(const std::shared_ptr<Gpu>& gpu, bool is_thorough) {
  std::vector<FamilyResult> results;
  test_families(std::make_shared<GpuDevice>(gpu, "vulkan"), is_thorough, results);
  if (const std::set<std::string> failed = failed_among(results); !failed.empty())
    test_families(std::make_shared<GpuDevice>(gpu, "vulkan", failed), is_thorough, results);
  std::ranges::sort(results, {}, &FamilyResult::family);
  return results;
}

void remember(const Gpu& gpu, const std::string& lines) {
  const auto bytes = std::as_bytes(std::span(lines));
  write_cache_file(gpu.cache_path(kOutcomeExtension), {bytes.begin(), bytes.end()});
}

std::pair<std::vector<FamilyResult>, Findings> examine(const std::shared_ptr<Gpu>& gpu, bool is_thorough) {
  try {
    std::vector<FamilyResult> results = run_self_test(gpu, is_thorough);
    Findings findings{failed_among(results)};
    if (gpu->capabilities.hides_size())
      findings.speed = measure_speed(std::make_shared<GpuDevice>(gpu, "vulkan", findings.failed_families));
    std::string lines = text("speed {}\n", findings.speed);
    for (const std::string& family : findings.failed_families) lines += text("failed {}\n", family);
    remember(*gpu, lines);
    return {std::move(results), std::move(findings)};
  } catch (const Error& error) {
    if (gpu->is_lost()) remember(*gpu, text("lost {}\n", error.what()));
    throw;
  }
}

}  // namespace

std::vector<FamilyResult> test_and_remember(const std::shared_ptr<Gpu>& gpu, bool is_thorough) {
  return examine(gpu, is_thorough).first;
}

Findings findings_for(const std::shared_ptr<Gpu>& gpu) {
  const std::optional<std::vector<std::byte>> outcome = read_cache_file(gpu->cache_path(kOutcomeExtension));
  if (!outcome) return examine(gpu, false).second;
  std::istringstream lines(std::string(reinterpret_cast<const char*>(outcome->data()), outcome->size()));
  Findings findings;
  for (std::string key, value; lines >> key >> std::ws && std::getline(lines, value);) {
    if (key == "lost") fail("an earlier self-test lost the GPU ({}); 'anyfer devices --test' tries again", value);
    if (key == "failed") findings.failed_families.insert(value);
    if (key == "speed") std::from_chars(value.data(), value.data() + value.size(), findings.speed);
  }
  return findings;
}

}  // namespace anyfer::vulkan
