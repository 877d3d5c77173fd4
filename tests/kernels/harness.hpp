#pragma once

#include <gtest/gtest.h>

#include "graph/builder.hpp"
#include "runtime/execution_plan.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {

/// A test builds a graph; the harness runs it on every usable device, in every precision, with every candidate kernel
/// for every step, and compares each run with the reference. Memory is poisoned first, and outputs have guard bytes.
class KernelTest : public ::testing::Test {
 protected:
  virtual std::vector<std::shared_ptr<Device>> devices() const;
  /// Whether a step may take the kernel.
  virtual bool admits(const Candidate&) const { return true; }

  /// An input with random values.
  Value input(Shape shape, DType dtype = DType::f32, float scale = 1);
  Value input(const Tensor& values);
  /// A random image as a network's inner layers meet it: channels-last, in the precision's storage type, and with
  /// `margin` other channels on each side.
  Value image(const Shape& shape, int64_t margin = 0);
  Tensor random(Shape shape, float scale = 1);
  /// Random weights that keep the outputs near 1.
  Conv random_conv(int64_t inputs, int64_t outputs, Window y, Window x, int64_t groups = 1);

  /// Checks the outputs, and starts a new graph.
  void expect_matches_reference(const std::vector<Value>& outputs);
  /// The same for just the kernels of regions, in f16.
  void expect_regions_match_reference(const std::vector<Value>& outputs);
  /// Checks that f16 is too narrow for some step and that every kernel says so, and starts a new graph.
  void expect_overflow(const std::vector<Value>& outputs);

 private:
  enum class Scope : uint8_t { all, f16, f16_regions };

  /// Calls `check` with plans that between them have every candidate, and then forgets the graph.
  void for_each_plan(const std::function<void(const std::shared_ptr<const ExecutionPlan>&)>& check, Scope scope);

  Graph graph_;
  std::vector<Tensor> inputs_;
  unsigned seed_ = 1;
};

/// For the devices that fuse regions. It is skipped without one.
class FusingKernelTest : public KernelTest {
 protected:
  std::vector<std::shared_ptr<Device>> devices() const override {
    std::vector<std::shared_ptr<Device>> fusing = KernelTest::devices();
    std::erase_if(fusing, [](const std::shared_ptr<Device>& device) { return device->longest_region() < 2; });
    return fusing;
  }

  void SetUp() override {
    if (devices().empty()) GTEST_SKIP() << "no device fuses regions";
  }
};

/// A window that keeps the size at stride 1.
inline Window padded(int64_t size, int64_t stride = 1, int64_t dilation = 1) {
  return {size, stride, dilation, (size - 1) * dilation / 2, (size - 1) * dilation / 2};
}

}  // namespace anyfer::testing
