#pragma once

#include "runtime/execution_plan.hpp"

namespace anyfer {

/// Seeded values like an image's: floats in [0, 1) and bytes in 0..255. Other integers may be indices, so they are
/// zero.
std::vector<Tensor> random_inputs(const ExecutionPlan& plan);

/// Runs a plan one step at a time, to look at each. Steps that are taken in their order meet the data and the addresses
/// of a real run. A step can be repeated, with any of its candidates, because its output overlaps no input.
class StepRunner {
 public:
  /// The plan must outlive it.
  StepRunner(const ExecutionPlan& plan, const std::vector<Tensor>& inputs);

  void run(size_t step);
  /// The microseconds that `kernel` takes for the step when it follows another kernel, without the cost of a launch.
  double time(size_t step, const Kernel& kernel);
  /// A dense copy of one of the step's outputs.
  Tensor read_output(size_t step, size_t index = 0);

 private:
  /// The kernel `length` times, each waiting for the one before.
  std::unique_ptr<Recording> record_chain(size_t step, const Kernel& kernel, int length) const;
  double fastest_launch_us(Recording& recording, int launches);

  const ExecutionPlan& plan_;
  std::unique_ptr<Buffer> arena_;
  std::vector<std::unique_ptr<Buffer>> port_buffers_;
  std::vector<Address> inputs_, outputs_;
  std::unique_ptr<Stream> stream_;  // Last, so that it finishes its work before the memory goes.
};

}  // namespace anyfer
