#include "backends/cuda/params/elementwise.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/machine.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

static_assert(kProgramInputs == Pointwise::kMaxInputs && kProgramInstructions == Pointwise::kMaxInstructions);

/// The output's view, and then each input's.
using Views = std::vector<View>;

Launch launch_of(const char* function, int64_t threads, int shared_bytes = 0) {
  return {"pointwise", function, ceil_div(threads, kElementwiseThreads), kElementwiseThreads, shared_bytes};
}

int innermost(const Views& views) { return static_cast<int>(views[0].shape.size()) - 1; }

Elementwise params_of(const Step& step, const Views& views, const Shape& loop) {
  const std::vector<Instruction>& program = step.as<Pointwise>()->program;
  Elementwise params{.loop = loop_over(loop), .output = strided(step.output.dtype, views[0])};
  for (size_t i = 0; i < step.inputs.size(); ++i) params.inputs[i] = strided(step.inputs[i].dtype, views[1 + i]);
  params.program = {static_cast<int>(step.inputs.size()), static_cast<int>(program.size())};
  std::ranges::copy(program, params.program.instructions);
  return params;
}

Offer program_offer(const Elementwise& params, const Launch& launch, double estimated_us) {
  return {launch, "", estimated_us, without_weights([=](const Bindings& bindings) {
            Elementwise bound = params;
            bind_output(bound.output, bindings);
            for (size_t i = 0; i < bindings.inputs.size(); ++i) bound.inputs[i].data = pointer_to(bindings.inputs[i]);
            return bytes_of(bound);
          })};
}

int slot_bytes(const Program& program) {
  return (program.inputs + program.length) * kElementwiseThreads * kFloatRun * sizeof(float);
}

Elementwise float_params_of(const Step& step, const Views& views) {
  Shape loop = views[0].shape;
  loop.back() = ceil_div(loop.back(), kFloatRun);
  Elementwise params = params_of(step, views, loop);
  params.extents[0] = views[0].shape.back();
  for (size_t i = 0; i < views.size(); ++i) params.vector_mask |= has_runs(views[i], innermost(views), kFloatRun) << i;
  return params;
}

Offer floats_offer(const Step& step, const Views& views) {
  const Elementwise params = float_params_of(step, views);
  return program_offer(params, launch_of("pointwise_floats", params.loop.count, slot_bytes(params.program)),
                       streaming_us(step, 0.6));
}

/// For x * a + (y * b + c), as the passes write it.
std::optional<Offer> two_products_offer(const Step& step, const Views& views) {
  using enum ScalarOp;
  constexpr std::tuple<ScalarOp, int, int> kProgram[] = {{mul, 0, 1}, {mul, 2, 3}, {add, 6, 4}, {add, 5, 7}};
  const auto fields_of = [](const Instruction& each) {
    return std::tuple<ScalarOp, int, int>(each.op, each.operands[0], each.operands[1]);
  };
  if (step.inputs.size() != 5 || !std::ranges::equal(step.as<Pointwise>()->program, kProgram, {}, fields_of)) return {};
  const Elementwise params = float_params_of(step, views);
  const auto is_wide = [&](int operand) {
    return (operand == 0 ? step.output : step.inputs[operand - 1]).dtype == DType::f32 &&
           (params.vector_mask >> operand & 1);
  };
  const DType dtype = step.inputs[0].dtype;
  if (!std::ranges::all_of(std::array{0, 2, 4, 5}, is_wide) || !is_float(dtype) || step.inputs[2].dtype != dtype)
    return {};
  return program_offer(params, launch_of("pointwise_two_products", params.loop.count), streaming_us(step, 0.9));
}

std::optional<Offer> transposing_offer(const Step& step, Views views) {
  constexpr double kInTurnUs = 0.2;  // A thread interprets its four runs one after another.
  const int last = innermost(views);
  const bool has_other = views.size() == 3;
  const int input = has_other && views[1].strides[last] == 1 ? 2 : 1;
  if (views.size() > 3 || (has_other && (views[3 - input].strides[last] != 1 || views[input].strides[last] == 0)))
    return std::nullopt;
  const int turned = static_cast<int>(std::ranges::find(views[input].strides, 1) - views[input].strides.begin());
  if (turned >= last || views[0].shape[turned] < 2 * kFloatRun) return std::nullopt;
  const double efficiency = views[0].shape[last] < kFloatRun ? 0.3 : 0.8;  // Or its runs are partly empty.
  std::vector<int> order(last + 1);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + turned, order.begin() + turned + 1, order.end() - 1);
  for (View& view : views) view = view.transposed(order);

  const Shape& shape = views[0].shape;
  Shape loop = shape;
  loop[last] = ceil_div(shape[last], kFloatRun);
  loop[last - 1] = ceil_div(shape[last - 1], 4 * kFloatRun);
  Elementwise params = params_of(step, views, loop);
  params.extents[0] = shape[last];
  params.extents[1] = shape[last - 1];
  params.vector_mask = int{has_runs(views[0], last, kFloatRun)} | has_runs(views[input], last - 1, kFloatRun) << input;
  if (has_other) params.vector_mask |= has_runs(views[3 - input], last, kFloatRun) << (3 - input);
  params.turned = input - 1;
  return program_offer(params,
                       launch_of(has_other ? "pointwise_transposing_one" : "pointwise_transposing",
                                 int64_t{4} * params.loop.count, slot_bytes(params.program)),
                       streaming_us(step, efficiency) + (step.as<Pointwise>()->is_copy() ? 0 : kInTurnUs));
}

std::optional<RunOperand> in_runs(DType dtype, const View& view) {
  const int last = static_cast<int>(view.shape.size()) - 1;
  RunOperand operand{.dtype = dtype, .repeats = view.strides[last] == 0};
  if (!operand.repeats && !has_runs(view, last, std::min<int>(kVectorBytes / size_of(dtype), kVectorHalves)))
    return std::nullopt;
  for (int axis = 0; axis <= last; ++axis) operand.strides[axis] = stride_of(view, last - axis);
  operand.strides[0] *= kVectorHalves;
  return operand;
}

bool is_pair(const VectorProgram& params) {
  const auto is_plain = [](const RunOperand& operand) { return operand.dtype == DType::f16 && !operand.repeats; };
  const MachineStep &first = params.steps[0], &second = params.steps[1];
  return params.input_count == 2 && params.length == 2 && (second.op == ScalarOp::add || second.op == ScalarOp::mul) &&
         std::min(first.operand, second.operand) == 0 && std::max(first.operand, second.operand) == 1 &&
         is_plain(params.output) && is_plain(params.inputs[0]) && is_plain(params.inputs[1]);
}

std::optional<VectorProgram> vector_program_of(const Step& step, const Views& views) {
  Shape loop = views[0].shape;
  const int inputs = static_cast<int>(step.inputs.size());
  const auto steps = machine_steps_of(*step.as<Pointwise>(), inputs);
  if (!steps || loop.size() > kMachineRank || loop.back() % kVectorHalves != 0) return std::nullopt;
  loop.back() /= kVectorHalves;
  VectorProgram params{
      .runs = static_cast<int>(element_count(loop)), .input_count = inputs, .length = static_cast<int>(steps->size())};
  std::copy_n(loop_over(loop).lengths, kMachineRank - 1, params.lengths);
  std::ranges::copy(*steps, params.steps);
  for (int i = 0; i <= inputs; ++i) {
    const std::optional<RunOperand> operand = in_runs((i == 0 ? step.output : step.inputs[i - 1]).dtype, views[i]);
    if (!operand) return std::nullopt;
    (i == 0 ? params.output : params.inputs[i - 1]) = *operand;
  }
  return params;
}

Offer vectors_offer(const VectorProgram& params, const char* function, double estimated_us) {
  const Launch launch{"pointwise_vectors", function, ceil_div(params.runs, kElementwiseThreads),
                      kElementwiseThreads, 0,        offsetof(VectorProgram, is_backwards)};
  return {launch, "", estimated_us, without_weights([=](const Bindings& bindings) {
            VectorProgram bound = params;
            bound.output.data = pointer_to(bindings.output);
            bound.overflow = static_cast<uint32_t*>(pointer_to(bindings.overflow));
            for (int i = 0; i < params.input_count; ++i) bound.inputs[i].data = pointer_to(bindings.inputs[i]);
            return bytes_of(bound);
          })};
}

void add_vector_offers(Offers& offers, const Step& step, const VectorProgram& params) {
  constexpr double kLoadInTurnUs = 0.05, kUninterpretedUs = 0.6;
  offers.push_back(is_pair(params) ? vectors_offer(params, "pointwise_pairs", streaming_us(step, 1) - kUninterpretedUs)
                                   : vectors_offer(params, "pointwise_vectors", streaming_us(step, 0.9)));
  const auto saves = [](const MachineStep& each) { return each.saved_in != MachineStep::kNowhere; };
  if (is_pair(params) || std::any_of(params.steps, params.steps + params.length, saves)) return;
  offers.push_back(
      vectors_offer(params, "pointwise_streaming", streaming_us(step, 0.98) + kLoadInTurnUs * params.input_count));
}

std::optional<Offer> copy_offer(const Step& step, Views views) {
  const DType dtype = step.output.dtype;
  const Pointwise& op = *step.as<Pointwise>();
  const bool is_copy = op.is_copy() && step.inputs[0].dtype == dtype;
  const bool maps_bytes = step.inputs.size() == 1 && is_byte(step.inputs[0].dtype) && is_byte(dtype);
  if (!is_copy && !maps_bytes) return std::nullopt;
  const int length = kVectorBytes / size_of(dtype);
  for (View& view : views) {
    if (!has_runs(view, innermost(views), length)) return std::nullopt;
    view = in_vectors(view, length);
  }
  View repeats;
  for (int axis = innermost(views) - 1; axis >= 0; --axis) {
    if (views[1].strides[axis] != 0 || element_count(repeats.shape) * views[0].shape[axis] > kMaxRepeats) continue;
    repeats.shape.push_back(views[0].shape[axis]);
    repeats.strides.push_back(views[0].strides[axis]);
    for (View& view : views) view = without_axis(view, axis);
  }
  VectorCopy params{loop_over(views[0].shape), strided(dtype, views[0]), strided(dtype, views[1]), 0};
  for_each_offset(repeats, [&](int64_t offset) { params.repeat_offsets[params.repeats++] = offset; });
  ByteLookup lookup{params};
  if (!is_copy) {
    Tensor every({step.inputs[0].dtype, {sizeof lookup.table}});
    std::iota(every.values<uint8_t>().begin(), every.values<uint8_t>().end(), 0);
    std::memcpy(lookup.table, op.reference({&every, 1}, {dtype, every.shape()}).bytes().data(), sizeof lookup.table);
  }
  return Offer{is_copy ? launch_of("copy_vectors", params.loop.count)
                       : launch_of("look_up_bytes", params.loop.count, sizeof lookup.table),
               "", streaming_us(step, 1), without_weights([=](const Bindings& bindings) {
                 ByteLookup bound = lookup;
                 bind_output(bound.copy.output, bindings);
                 bound.copy.input.data = pointer_to(bindings.inputs[0]);
                 return is_copy ? bytes_of(bound.copy) : bytes_of(bound);
               })};
}

/// Whether it is in floats throughout, but for casts from bytes and a last one to bytes.
bool computes_floats(const Step& step) {
  const std::vector<Instruction>& program = step.as<Pointwise>()->program;
  const auto is_narrow = [](DType dtype) { return dtype == DType::f32 || dtype == DType::f16 || is_byte(dtype); };
  const auto fits = [&](const Instruction& it) {
    if (it.op != ScalarOp::cast) return is_float(it.from) && is_float(it.to) && it.op != ScalarOp::select;
    return (is_float(it.from) || is_byte(it.from)) && (is_float(it.to) || (is_byte(it.to) && &it == &program.back()));
  };
  return std::ranges::all_of(program, fits) && is_narrow(step.output.dtype) &&
         std::ranges::all_of(step.inputs, is_narrow, &Operand::dtype);
}

}  // namespace

Offers offer_quantise(const Step& step, const Limits& limits) {
  const auto* op = step.as<Quantise>();
  if (!op) return {};
  const Step spelt_out{program_of(op->to), step.inputs, step.output};
  Offers offers = offer_pointwise(spelt_out, limits);
  // That kernel makes the lowest byte of a NaN, which is right only where it is 0.
  if (auto params = vector_program_of(spelt_out, pointwise_views(step)); params && op->to.dtype == DType::u8) {
    params->rounding = rounding_of(op->to);
    offers.push_back(vectors_offer(*params, "quantise_vectors", streaming_us(step, 1)));
  }
  return offers;
}

Offers offer_pointwise(const Step& step, const Limits&) {
  if (!step.as<Pointwise>()) return {};
  const Views views = pointwise_views(step);
  Offers offers{program_offer(params_of(step, views, views[0].shape),
                              launch_of("pointwise_scalars", element_count(views[0].shape)), streaming_us(step, 0.1))};
  if (computes_floats(step)) {
    offers.push_back(floats_offer(step, views));
    if (const auto params = vector_program_of(step, views)) add_vector_offers(offers, step, *params);
    if (const auto offer = two_products_offer(step, views)) offers.push_back(*offer);
    if (const auto offer = transposing_offer(step, views)) offers.push_back(*offer);
  }
  if (const auto offer = copy_offer(step, views)) offers.push_back(*offer);
  return offers;
}

}  // namespace anyfer::cuda
