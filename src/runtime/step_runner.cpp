#include "runtime/step_runner.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/stopwatch.hpp"

namespace anyfer {

std::vector<Tensor> random_inputs(const ExecutionPlan& plan) {
  std::mt19937 generator(1);
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : plan.inputs()) {
    Tensor floats({DType::f32, type.shape});
    const float limit = is_float(type.dtype) ? 1 : type.dtype == DType::u8 ? 256 : 0;
    std::ranges::generate(floats.values<float>(), [&] { return (generator() >> 8) * 0x1p-24F * limit; });
    inputs.push_back(floats.converted(type.dtype));
  }
  return inputs;
}

StepRunner::StepRunner(const ExecutionPlan& plan, const std::vector<Tensor>& inputs)
    : plan_(plan), arena_(plan.device().allocate(plan.schedule().arena_bytes)), stream_(plan.device().create_stream()) {
  const auto allocate = [&](const TensorType& type) {
    return Address{port_buffers_.emplace_back(plan.device().allocate(type.bytes())).get()};
  };
  for (const Tensor& input : inputs) stream_->upload(inputs_.emplace_back(allocate(input.type())), input.bytes());
  for (const Port& output : plan.outputs()) outputs_.push_back(allocate(output.type));
}

void StepRunner::run(size_t step) { fastest_launch_us(*record_chain(step, plan_.kernel(step), 1), 1); }

double StepRunner::time(size_t step, const Kernel& kernel) {
  constexpr double kChainUs = 2'000, kTooLongToRepeatUs = 50'000;
  constexpr int kShortestChain = 4, kLongestChain = 32, kLaunches = 3;

  const std::unique_ptr<Recording> single = record_chain(step, kernel, 1);
  fastest_launch_us(*single, 1);  // The first launch may load code and fault pages in.
  double single_us = fastest_launch_us(*single, 1);
  if (single_us > kTooLongToRepeatUs) return single_us;
  single_us = std::min(single_us, fastest_launch_us(*single, kLaunches));

  // On a GPU a launch costs more than a small kernel, but it costs a chain no more than a single kernel.
  const int length = std::min<double>(kChainUs / single_us, kLongestChain);
  if (length < kShortestChain) return single_us;
  const double chain_us = fastest_launch_us(*record_chain(step, kernel, length), 1 + kLaunches);
  return chain_us > single_us ? (chain_us - single_us) / (length - 1) : chain_us / length;
}

Tensor StepRunner::read_output(size_t step, size_t index) {
  const Operand& operand = *plan_.schedule().steps[step].outputs()[index];
  const int element = size_of(operand.dtype);
  const Bindings bindings = plan_.bindings(step, *arena_, inputs_, outputs_);
  Address start = index == 0 ? bindings.output : bindings.side_output;
  start.offset -= operand.view.offset * element;
  Tensor storage({operand.dtype, {static_cast<int64_t>(plan_.schedule().storages[operand.storage].bytes / element)}});
  stream_->download(storage.bytes(), start);
  return read_view(storage, operand.view);
}

std::unique_ptr<Recording> StepRunner::record_chain(size_t step, const Kernel& kernel, int length) const {
  const Bindings bindings = plan_.bindings(step, *arena_, inputs_, outputs_);
  const std::unique_ptr<Encoder> encoder = plan_.device().create_encoder();
  encoder->add_timestamps();
  for (int previous = -1; previous < length - 1; ++previous) {
    encoder->begin_step(std::span(&previous, previous < 0 ? 0 : 1));
    kernel.record(*encoder, bindings);
  }
  return encoder->finish();
}

double StepRunner::fastest_launch_us(Recording& recording, int launches) {
  double fastest_us = INFINITY;
  for (Stopwatch stopwatch; launches > 0; --launches) {
    recording.launch(*stream_);
    stream_->synchronise();
    const double host_us = 1000 * stopwatch.lap();
    fastest_us = std::min(fastest_us, recording.timestamped_us().value_or(host_us));
  }
  return fastest_us;
}

}  // namespace anyfer
