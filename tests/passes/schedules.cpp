#include "schedules.hpp"

#include <algorithm>
#include <cmath>

namespace anyfer::testing {
namespace {

constexpr int kUnwritten = -2, kGiven = -1;

/// The schedule's memory, and for each byte the step that wrote it last.
class Memory {
 public:
  Memory(const Schedule& schedule, const std::vector<Tensor>& inputs) : done_(done_before(schedule)) {
    size_t size = schedule.arena_bytes;
    for (const Storage& storage : schedule.storages) {
      const bool in_arena = storage.kind == Storage::Kind::arena;
      starts_.push_back(in_arena ? storage.arena_offset : size);
      if (!in_arena) size += storage.bytes;
    }
    bytes_.resize(size);
    writers_.resize(size, kUnwritten);
    for (int i = 0; i < std::ssize(schedule.storages); ++i) {
      const Storage& storage = schedule.storages[i];
      if (storage.kind != Storage::Kind::input && storage.kind != Storage::Kind::constant) continue;
      const Tensor& given = (storage.kind == Storage::Kind::input ? inputs : schedule.constants)[storage.index];
      write({given.dtype(), View::row_major(given.shape()), i}, given, kGiven);
    }
  }

  void write(const Operand& operand, const Tensor& values, int step) {
    const std::byte* from = values.bytes().data();
    for_each_element(operand, [&](size_t address, int size) {
      std::copy_n(std::exchange(from, from + size), size, &bytes_.at(address));
      writers_[address] = step;
    });
  }

  /// Without a step, it reads once all are done.
  Tensor read(const Operand& operand, std::optional<int> step = {}) const {
    Tensor values({operand.dtype, operand.shape()});
    std::byte* to = values.bytes().data();
    bool is_ready = true;
    for_each_element(operand, [&](size_t address, int size) {
      to = std::copy_n(&bytes_.at(address), size, to);
      const int writer = writers_[address];
      is_ready &= writer == kGiven || (writer != kUnwritten && (!step || done_[*step][writer]));
    });
    EXPECT_TRUE(is_ready) << "step " << step.value_or(-1);
    return values;
  }

 private:
  template <class Visit>
  void for_each_element(const Operand& operand, const Visit& visit) const {
    const int size = size_of(operand.dtype);
    for_each_offset(operand.view, [&](int64_t offset) { visit(starts_[operand.storage] + offset * size, size); });
  }

  std::vector<std::vector<bool>> done_;
  std::vector<size_t> starts_;
  std::vector<std::byte> bytes_;
  std::vector<int> writers_;
};

void expect_promises_kept(const Step& step) {
  EXPECT_FALSE(is_view(step.op) || step.as<Concat>() || step.as<Constant>() || step.as<Input>());
  EXPECT_FALSE(step.as<Dequantise>());
  std::vector<Operand> operands = step.inputs;
  operands.push_back(step.output);
  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view = operands[i].view;
    EXPECT_TRUE(!step.as<Pointwise>() || view.shape == step.output.shape());
    if (!step.as<Pool>() && (!step.as<Conv>() || (i == 0 && step.as<Conv>()->has_thin_input()))) continue;
    EXPECT_TRUE(view.is_contiguous_along(1) && std::ranges::min(view.strides) >= 0);
  }
}

std::string describe(const Step& step) {
  if (step.as<Pointwise>() && step.as<Pointwise>()->is_copy()) return "copy";
  const Conv* conv = step.as<Conv>();
  if (!conv) return std::string(name_of(step.op));
  return std::string("conv") + (conv->residual == Residual::before_activation ? "+residual" : "") +
         (conv->activation.kind != Activation::Kind::none ? "+act" : "") +
         (conv->residual == Residual::after_activation ? "+residual" : "");
}

}  // namespace

std::vector<std::vector<bool>> done_before(const Schedule& schedule) {
  std::vector done(schedule.steps.size(), std::vector<bool>(schedule.steps.size()));
  for (size_t step = 0; step < done.size(); ++step) {
    for (int earlier : schedule.after[step]) {
      done[step][earlier] = true;
      for (int i = 0; i < earlier; ++i) done[step][i] = done[step][i] || done[earlier][i];
    }
  }
  return done;
}

std::vector<Tensor> run_schedule(const Schedule& schedule, const Graph& graph, const std::vector<Tensor>& inputs) {
  Memory memory(schedule, inputs);
  for (int i = 0; i < std::ssize(schedule.steps); ++i) {
    const Step& step = schedule.steps[i];
    expect_promises_kept(step);
    std::vector<Tensor> operands;
    operands.reserve(step.inputs.size());
    for (const Operand& input : step.inputs) operands.push_back(memory.read(input, i));
    memory.write(step.output, run_reference(step.op, operands, {step.output.dtype, step.output.shape()}), i);
    for (const Operand& input : step.inputs) memory.read(input, i);  // Fails if the output overlaps it.
  }
  std::vector<Tensor> outputs(graph.outputs.size());
  for (int i = 0; i < std::ssize(schedule.storages); ++i) {
    if (schedule.storages[i].kind != Storage::Kind::output) continue;
    const int index = schedule.storages[i].index;
    const Value& output = graph.outputs[index].value;
    outputs[index] = memory.read({output.dtype(), View::row_major(output.shape()), i});
  }
  return outputs;
}

std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const NamedValue& input : graph.inputs) inputs.push_back(random_tensor(input.value.type(), seed++));
  return inputs;
}

Conv random_conv(int64_t inputs, int64_t outputs, int64_t size, unsigned seed) {
  const Window window{size, 1, 1, size / 2, size / 2};
  const float scale = 1 / std::sqrt(static_cast<float>(inputs * size * size));
  return {random_tensor({DType::f32, {outputs, inputs, size, size}}, seed, scale),
          random_tensor({DType::f32, {outputs}}, seed + 1), window, window};
}

std::string PassTest::steps_of(const std::vector<Value>& outputs, Precision precision) {
  graph_.outputs.clear();
  for (const Value& output : outputs) graph_.outputs.push_back({"y", output});
  schedule = make_schedule(graph_, precision, 1);
  const std::vector<Tensor> inputs = random_inputs(graph_, 1), expected = run_reference(graph_, inputs);
  const std::vector<Tensor> actual = run_schedule(schedule, graph_, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(tensors_near(actual[i], expected[i], precision == Precision::f32 ? 1e-5 : 5e-3));
  }
  std::string steps;
  for (const Step& step : schedule.steps) steps += (steps.empty() ? "" : " ") + describe(step);
  return steps;
}

}  // namespace anyfer::testing
