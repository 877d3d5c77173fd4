#include "runtime/devices.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "backends/cpu/cpu_device.hpp"
#include "backends/cuda/cuda_device.hpp"
#include "core/error.hpp"
#include "graph/builder.hpp"
#include "runtime/request.hpp"

namespace anyfer {
namespace {

struct DeviceSpec {
  std::string kind;
  int index = 0;
};

std::optional<DeviceSpec> parse_spec(std::string spec) {
  std::ranges::transform(spec, spec.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (spec == "auto" || spec == "gpu" || spec == "cpu") return DeviceSpec{spec};
  if (spec == "cuda") spec = "cuda:0";
  if (!spec.starts_with("cuda:")) return std::nullopt;
  DeviceSpec parsed{"cuda"};
  const char* end = spec.data() + spec.size();
  const auto [stop, error] = std::from_chars(spec.data() + spec.find(':') + 1, end, parsed.index);
  return error == std::errc() && stop == end && parsed.index >= 0 ? std::optional(parsed) : std::nullopt;
}

/// Fails unless the device squares three numbers correctly.
std::shared_ptr<Device> proven(std::shared_ptr<Device> device) {
  Graph graph;
  const Value x = add_input(graph, "x", {DType::f32, {3}});
  graph.outputs = {{"y", x * x}};
  Request request(std::make_shared<Plan>(graph, std::make_shared<WeightStore>(device), std::nullopt));
  request.set_input(0, Tensor::from_floats({3}, {2, -3, 5}));
  request.submit();
  if (request.output(0).to_floats() != std::vector<float>{4, 9, 25}) fail("a test kernel gave a wrong answer");
  return device;
}

std::shared_ptr<Device> open_cuda(int index) {
  return in_context(text("cuda:{} is not usable", index), [&] { return proven(cuda::open_device(index)); });
}

/// The first that works, in the driver's order, which puts the fastest first.
std::shared_ptr<Device> open_best_gpu() {
  const int count = in_context("no GPU is usable", cuda::device_count);
  std::string problems;
  for (int index = 0; index < count; ++index) {
    try {
      return open_cuda(index);
    } catch (const Error& error) {
      problems += (problems.empty() ? "" : "; ") + std::string(error.what());
    }
  }
  throw Error(problems);
}

template <class Open>
DeviceReport try_device(const std::string& id, const Open& open) {
  DeviceReport report{{.id = id}};
  try {
    const std::shared_ptr<Device> device = open();
    report.info = device->info();
    proven(device);
  } catch (const Error& error) {
    report.problem = error.what();
  }
  return report;
}

}  // namespace

bool is_device_spec(const std::string& spec) { return parse_spec(spec).has_value(); }

OpenedDevice open_device(const std::string& spec, int threads) {
  const std::optional<DeviceSpec> parsed = parse_spec(spec);
  if (!parsed) fail("\"{}\" is not a device: use auto, gpu, cpu or cuda[:N]", spec);
  if (parsed->kind == "cpu") return {cpu::open_device(threads)};
  if (parsed->kind == "cuda") return {open_cuda(parsed->index)};
  try {
    return {open_best_gpu()};
  } catch (const Error& error) {
    if (parsed->kind == "gpu") throw;
    return {cpu::open_device(threads), text("using the CPU, because {}", error.what())};
  }
}

std::vector<DeviceReport> survey_devices() {
  std::vector<DeviceReport> reports{try_device("cpu", [] { return cpu::open_device(0); })};
  try {
    for (int index = 0, count = cuda::device_count(); index < count; ++index) {
      reports.push_back(try_device(text("cuda:{}", index), [&] { return cuda::open_device(index); }));
    }
  } catch (const Error& error) {
    reports.push_back({{.id = "cuda"}, error.what()});
  }
  return reports;
}

}  // namespace anyfer
