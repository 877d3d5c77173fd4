#include <algorithm>

#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/offers/operands.hpp"

namespace anyfer::vulkan {
namespace {

Operation operation_of(const Instruction& instruction) {
  int code = static_cast<int>(instruction.op) | static_cast<int>(instruction.from) << 6 |
             static_cast<int>(instruction.to) << 10;
  for (int i = 0; i < arity(instruction.op); ++i) code |= instruction.operands[i] << (14 + 5 * i);
  return {code, instruction.literal};
}

/// See MAY_LOOP in kernels/math.glsl.
bool needs_loop(const Instruction& instruction, const Limits& limits) {
  const bool is_costly = instruction.op == ScalarOp::pow || (instruction.op == ScalarOp::div && limits.is_least);
  return instruction.op == ScalarOp::remainder || (is_costly && !is_float(instruction.from));
}

/// Whether floats can stand for all its elements, as it only loads, stores and casts its bytes.
bool is_of_floats_and_bytes(const Step& step) {
  const auto is_narrow = [](DType dtype) { return dtype == DType::f32 || dtype == DType::f16 || is_byte(dtype); };
  const auto suits = [&](const Instruction& instruction) {
    const DType from = instruction.from, to = instruction.to;
    if (is_float(from) && is_float(to)) return instruction.op != ScalarOp::select;
    return instruction.op == ScalarOp::cast && is_narrow(from) && is_narrow(to) &&
           (from == to || is_float(from) || is_float(to));
  };
  return is_narrow(step.output.dtype) && std::ranges::all_of(step.inputs, is_narrow, &Operand::dtype) &&
         std::ranges::all_of(step.as<Pointwise>()->program, suits);
}

/// Each thread takes `run` elements along `axis` of the views.
Launch launch_of(const char* shader, const Step& step, const std::vector<View>& views, int axis, int run,
                 const Limits& limits) {
  const std::vector<Instruction>& program = step.as<Pointwise>()->program;
  Shape loop = views[0].shape;
  loop[axis] = ceil_div(loop[axis], run);
  Elementwise params{.loop = loop_over(loop),
                     .run = run,
                     .run_axis = static_cast<int>(loop.size()) - 1 - axis,
                     .extent = static_cast<int>(views[0].shape[axis]),
                     .source_count = static_cast<int>(step.inputs.size()),
                     .operation_count = static_cast<int>(program.size())};
  const auto operand_of = [&](DType dtype, const View& view) {
    Strided operand = strided(dtype, view);
    operand.step = stride_of(view, axis);
    operand.strides[params.run_axis] = loop[axis] > 1 ? operand.step * run : 0;
    operand.is_vector = run == kRun && has_runs(view, axis, kRun);
    return operand;
  };
  params.target = operand_of(step.output.dtype, views[0]);
  for (size_t i = 0; i < step.inputs.size(); ++i) params.sources[i] = operand_of(step.inputs[i].dtype, views[1 + i]);
  std::ranges::transform(program, params.program, operation_of);
  Launch launch = launch_for_each(shader, words_of(params), params.loop.count);
  const auto loops = [&](const Instruction& instruction) { return needs_loop(instruction, limits); };
  launch.constants = {!limits.specialises || std::ranges::any_of(program, loops)};
  return launch;
}

}  // namespace

Offers offer_pointwise(const Step& step, const Limits& limits) {
  if (const auto* op = step.as<Quantise>())
    return offer_pointwise({program_of(op->to), step.inputs, step.output, step.precision}, limits);
  if (!step.as<Pointwise>()) return {};
  const std::vector<View> views = pointwise_views(step);
  const int last = static_cast<int>(views[0].shape.size()) - 1;
  Offers offers{
      {"pointwise_scalars", launch_of("pointwise_scalars", step, views, last, 1, limits), time_us(step, limits, 0.4)}};
  const bool has_bytes = !has_only_narrow_floats(step);
  if (has_bytes && !is_of_floats_and_bytes(step)) return offers;

  // Runs that are not vectors spread the loads of neighbouring threads apart.
  const bool has_vectors = std::ranges::all_of(
      views, [&](const View& view) { return has_runs(view, last, kRun) || stride_of(view, last) == 0; });
  offers.push_back({"pointwise_floats", launch_of("pointwise_floats", step, views, last, kRun, limits),
                    time_us(step, limits, has_vectors || !limits.specialises ? 0.8 : 0.3)});
  offers.push_back({"pointwise_floats", launch_of("pointwise_floats", step, views, last, 1, limits),
                    time_us(step, limits, 0.5), " singly"});
  // In a transposition each thread reads along the input's rows, and neighbouring threads write along the output's.
  const Strides& strides = views.back().strides;
  const int turned = static_cast<int>(std::ranges::find(strides, 1) - strides.begin());
  if (views.size() == 2 && turned < last && views[0].shape[turned] >= kRun) {
    offers.push_back({"pointwise_floats", launch_of("pointwise_floats", step, views, turned, kRun, limits),
                      time_us(step, limits, 0.6), " turned"});
  }
  for (Offer& offer : std::span(offers).subspan(1)) offer.launch.has_bytes = has_bytes;
  return offers;
}

}  // namespace anyfer::vulkan
