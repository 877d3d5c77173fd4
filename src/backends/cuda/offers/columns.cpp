#include <algorithm>

#include "backends/cuda/offers/machine.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

constexpr int64_t kMostBandColumns = 32;

bool is_column_step(const MachineStep& step) {
  using enum ScalarOp;
  const auto is_among = [&](std::initializer_list<ScalarOp> ops) { return std::ranges::count(ops, step.op) > 0; };
  if (step.operand == MachineStep::kAccumulator) return is_among({cast, mul, sigmoid, silu, gelu, hard_swish});
  return is_among({cast, add, sub, mul, min, max}) || (step.op == div && !step.is_reversed);
}

/// The same program, with the longer of each instruction's two computations first, so that few results wait at a time.
Pointwise in_depth_order(const Pointwise& op, int inputs) {
  std::vector<int> lengths(inputs);  // Of the longest chain of instructions that ends in each slot.
  for (const Instruction& each : op.program) {
    int longest = 0;
    for (int i = 0; i < arity(each.op); ++i) longest = std::max(longest, 1 + lengths[each.operands[i]]);
    lengths.push_back(longest);
  }
  Pointwise ordered;
  std::vector<int> moved(lengths.size(), -1);
  const std::function<int(int)> write = [&](int slot) {
    if (slot < inputs || moved[slot] >= 0) return slot < inputs ? slot : moved[slot];
    Instruction each = op.program[slot - inputs];
    if (arity(each.op) == 2 && lengths[each.operands[1]] > lengths[each.operands[0]]) write(each.operands[1]);
    for (int i = 0; i < arity(each.op); ++i) each.operands[i] = write(each.operands[i]);
    ordered.program.push_back(each);
    return moved[slot] = inputs + static_cast<int>(ordered.program.size()) - 1;
  };
  write(static_cast<int>(lengths.size()) - 1);
  return ordered;
}

/// The axis along which the most operands stay the same, if it is long. The last serves only if it is the only one.
int column_axis_of(const std::vector<View>& views) {
  const Shape& shape = views[0].shape;
  const auto merit = [&](int axis) {
    const auto stays = [&](const View& view) { return view.strides[axis] == 0; };
    return std::tuple(shape[axis] >= kMostBandColumns, std::ranges::count_if(views, stays), shape[axis]);
  };
  int best = 0;
  for (int axis = 1; axis + 1 < std::ssize(shape); ++axis) best = merit(axis) > merit(best) ? axis : best;
  return best;
}

/// With the axis split into bands and their columns.
View in_bands(View view, int axis) {
  const int64_t length = view.shape[axis], stride = view.strides[axis];
  const int64_t bands = ceil_div(length, kColumnRuns * kMostBandColumns);
  const int64_t columns = view.shape.size() == 1 ? kMostBandColumns : ceil_div(length, kColumnRuns * bands);
  view.shape[axis] = columns;
  view.shape.insert(view.shape.begin() + axis, bands);
  view.strides.insert(view.strides.begin() + axis, kColumnRuns * columns * stride);
  return view;
}

}  // namespace

Offers offer_columns(const Step& step, const Limits& limits) {
  const auto* op = step.as<Pointwise>();
  if (!op || step.output.dtype != DType::f16 || step.precision != Precision::f16 || !has_only_narrow_floats(step))
    return {};
  if (op->is_copy() && step.inputs[0].dtype == DType::f16) return {};  // That has a kernel of its own.
  const int inputs = static_cast<int>(step.inputs.size());
  const std::vector<View> views = pointwise_views(step);
  const int last = static_cast<int>(views[0].shape.size()) - 1;
  const auto dtype_of = [&](int i) { return (i == 0 ? step.output : step.inputs[i - 1]).dtype; };
  const auto repeats = [&](int i) { return i > 0 && views[i].strides[last] == 0; };
  for (int i = 0; i <= inputs; ++i) {
    if (!repeats(i) && !has_runs(views[i], last, kVectorBytes / size_of(dtype_of(i)))) return {};
  }
  const auto steps = machine_steps_of(in_depth_order(*op, inputs), inputs, inputs + 1, inputs);
  if (last + 2 > kColumnRank || !steps || !std::ranges::all_of(*steps, is_column_step)) return {};

  const int axis = column_axis_of(views);
  std::vector<View> banded = views;
  for (View& view : banded) view.shape.back() /= kVectorHalves, view.strides.back() *= kVectorHalves;
  const int64_t axis_length = banded[0].shape[axis];
  for (View& view : banded) view = in_bands(view, axis);
  const Loop loop = loop_over(banded[0].shape);
  ColumnProgram params{.columns = loop.count,
                       .column_axis = last - axis,
                       .axis_length = static_cast<int>(axis_length),
                       .length = static_cast<int>(steps->size()),
                       .saved = inputs};
  std::copy_n(loop.lengths, kColumnRank, params.lengths);
  std::ranges::copy(*steps, params.steps);
  for (int i = 0; i <= inputs; ++i) {
    ColumnOperand& operand = i == 0 ? params.output : params.inputs[i - 1];
    const View& view = banded[i];
    operand = {
        .spacing = static_cast<int>(view.strides[axis] / kColumnRuns), .dtype = dtype_of(i), .repeats = repeats(i)};
    std::copy_n(strided(operand.dtype, view).strides, kColumnRank, operand.strides);
  }

  const bool saves = std::ranges::count(*steps, inputs, &MachineStep::saved_in) > 0;
  const Launch launch{"pointwise_columns",
                      saves ? "pointwise_columns_saving" : "pointwise_columns",
                      ceil_div(params.columns, kElementwiseThreads),
                      kElementwiseThreads,
                      0,
                      offsetof(ColumnProgram, is_backwards)};
  // A thread's four runs follow one another, which only a full GPU hides.
  constexpr double kLoneUs = 0.6, kLoneStepUs = 0.15;
  const double idle_share = 1 - std::min(1.0, 1.0 * launch.blocks / (4 * limits.multiprocessors));
  return {{launch, "", streaming_us(step, 1.5) + idle_share * (kLoneUs + params.length * kLoneStepUs),
           without_weights([=](const Bindings& bindings) {
             ColumnProgram bound = params;
             bound.output.data = pointer_to(bindings.output);
             bound.overflow = static_cast<uint32_t*>(pointer_to(bindings.overflow));
             for (int i = 0; i < inputs; ++i) bound.inputs[i].data = pointer_to(bindings.inputs[i]);
             return bytes_of(bound);
           })}};
}

}  // namespace anyfer::cuda
