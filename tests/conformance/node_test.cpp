// Runs the node tests of the onnx package on every usable device. Each must pass, or be refused by name.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "core/error.hpp"
#include "import/onnx/model.hpp"
#include "runtime/devices.hpp"
#include "runtime/runner.hpp"

namespace anyfer::testing {
namespace {

namespace fs = std::filesystem;

constexpr int kLeastPassed = 1000;

bool is_refusal(std::string_view message) {
  return std::ranges::any_of(std::array{"unsupported operator", "is not supported", "are not supported"},
                             [&](const char* words) { return message.find(words) != std::string_view::npos; });
}

/// The tolerance of the onnx package's own runner, with a floor for sums that cancel in f32, or in the f16 that made
/// the expected values.
bool is_close(float actual, float expected, DType dtype) {
  if (!std::isfinite(expected)) return actual == expected || (std::isnan(actual) && std::isnan(expected));
  return std::abs(actual - expected) <= (dtype == DType::f16 ? 1e-3 : 1e-6) + 1e-3 * std::abs(expected);
}

/// Empty if there is none.
std::string difference(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return text("{}, not {}", to_string(actual.type()), to_string(expected.type()));
  if (std::ranges::equal(actual.bytes(), expected.bytes())) return "";
  const std::vector<float> found = actual.to_floats(), wanted = expected.to_floats();
  for (size_t i = 0; i < found.size(); ++i) {
    if (!is_close(found[i], wanted[i], expected.dtype()))
      return text("element {} is {}, not {}", i, found[i], wanted[i]);
  }
  return is_float(expected.dtype()) ? "" : "the integers differ";
}

/// Returns whether the device ran a kernel.
bool run_case(const fs::path& folder, const std::shared_ptr<Device>& device) {
  const auto read = [&](const char* kind, size_t index) {
    return onnx::read_tensor_file(folder / "test_data_set_0" / text("{}_{}.pb", kind, index));
  };
  Model model(folder / "model.onnx");
  PlanOptions options{.precision = Precision::f32};
  std::vector<Tensor> inputs;
  for (const Port& port : model.network().inputs) {
    options.shapes[port.name] = inputs.emplace_back(read("input", inputs.size())).shape();
  }
  Runner runner(model, device, options);
  for (size_t i = 0; i < inputs.size(); ++i) runner.set_input(i, inputs[i]);
  runner.run();
  for (size_t i = 0; i < runner.outputs().size(); ++i) {
    EXPECT_EQ(difference(runner.output(i), read("output", i)), "") << folder.filename() << " output " << i;
  }
  return std::ranges::any_of(runner.placement(),
                             [](const auto& place) { return !place.plan->schedule().steps.empty(); });
}

void run_all(const std::set<fs::path>& cases, const std::shared_ptr<Device>& device) {
  int passed = 0, with_kernels = 0, refused = 0;
  const auto failures = [] {
    return ::testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
  };
  for (const fs::path& folder : cases) {
    try {
      const int failures_before = failures();
      const bool ran_kernels = run_case(folder, device);
      if (failures() > failures_before) continue;
      ++passed;
      with_kernels += ran_kernels;
    } catch (const Error& error) {
      ++refused;
      EXPECT_TRUE(is_refusal(error.what())) << error.what();
      if (std::getenv("ANYFER_LIST_REFUSALS")) std::puts(error.what());
    }
  }
  std::printf("%s: %d of %zu node tests pass, %d of them with its kernels; %d are refused\n", device->info().id.c_str(),
              passed, cases.size(), with_kernels, refused);
  EXPECT_GE(with_kernels, kLeastPassed);
}

TEST(NodeTests, PassOrAreRefusedByName) {
  const char* root = std::getenv("ANYFER_ONNX_NODE_TESTS");
  if (!root) {
    ASSERT_FALSE(std::getenv("CI")) << "ANYFER_ONNX_NODE_TESTS is not set";
    GTEST_SKIP() << "no node tests: set ANYFER_ONNX_NODE_TESTS";
  }
  std::set<fs::path> cases;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    if (entry.is_directory()) cases.insert(entry.path());
  }
  for (const DeviceReport& report : survey_devices()) {
    SCOPED_TRACE(report.info.id);
    if (report.problem.empty()) run_all(cases, open_device(report.info.id).device);
  }
}

}  // namespace
}  // namespace anyfer::testing
