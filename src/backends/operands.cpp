#include "backends/operands.hpp"

#include <algorithm>

namespace anyfer {

int stride_of(const View& view, size_t axis) { return view.shape[axis] == 1 ? 0 : view.strides[axis]; }

bool has_runs(const View& view, int axis, int length) {
  for (int other = 0; other < std::ssize(view.shape); ++other) {
    if (other != axis && stride_of(view, other) % length != 0) return false;
  }
  return view.strides[axis] == 1 && view.shape[axis] % length == 0 && view.offset % length == 0;
}

View without_axis(View view, int axis) {
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return view;
}

double distinct_bytes(const Operand& operand) {
  double bytes = size_of(operand.dtype);
  for (size_t axis = 0; axis < operand.shape().size(); ++axis) {
    if (operand.view.strides[axis] != 0) bytes *= operand.shape()[axis];
  }
  return bytes;
}

double operand_bytes(const Step& step) {
  const auto bytes = [](const Operand& operand) { return element_count(operand.shape()) * size_of(operand.dtype); };
  double total = 0;
  for (const Operand* output : step.outputs()) total += bytes(*output);
  for (const Operand& input : step.inputs) total += bytes(input);
  return total;
}

std::vector<View> pointwise_views(const Step& step) {
  std::vector<View> views{step.output.view};
  for (const Operand& input : step.inputs) views.push_back(input.view);
  return simplify_together(views);
}

bool has_only_narrow_floats(const Step& step) {
  return step.as<Pointwise>()->is_all_float() && step.output.dtype != DType::f64 &&
         std::ranges::count(step.inputs, DType::f64, &Operand::dtype) == 0;
}

Pointwise program_of(const Quantisation& to) {
  using enum ScalarOp;
  Pointwise op;
  const auto with = [&](ScalarOp kind, float number) {
    const auto last = static_cast<uint8_t>(op.program.size());  // Slot 0 is the input.
    op.program.push_back({.op = literal, .literal = number});
    op.program.push_back({.op = kind, .operands = {last, static_cast<uint8_t>(last + 1)}});
  };
  with(div, to.scale);
  op.program.push_back({.op = round, .operands = {static_cast<uint8_t>(op.program.size())}});
  with(add, static_cast<float>(to.zero_point));
  with(max, static_cast<float>(to.lowest()));
  with(min, static_cast<float>(to.highest()));
  op.program.push_back({.op = cast, .to = to.dtype, .operands = {static_cast<uint8_t>(op.program.size())}});
  return op;
}

std::vector<View> gather_views(const Step& step, int axis) {
  View lanes{step.output.shape(), step.inputs[0].view.strides};
  lanes.strides[axis] = 0;
  return simplify_together({step.output.view, lanes, step.inputs[1].view});
}

std::vector<View> interpolation_views(const Step& step) {
  const Interpolate& op = *step.as<Interpolate>();
  const Shape& shape = step.output.shape();
  View input{shape, step.inputs[0].view.strides, step.inputs[0].view.offset}, rows{shape, Strides(shape.size())},
      columns = rows;
  input.strides[op.axis] = input.strides[op.axis + 1] = 0;
  rows.strides[op.axis] = op.rows.taps();
  columns.strides[op.axis + 1] = op.columns.taps();
  return simplify_together({step.output.view, input, rows, columns});
}

Tensor interpolation_table(const Step& step, int which) {
  const Interpolate& op = *step.as<Interpolate>();
  const auto& [positions, weights] = which == 0 ? op.rows : op.columns;
  const int64_t stride = stride_of(step.inputs[0].view, op.axis + which);
  Tensor table({DType::i64, weights.shape()});
  for (int64_t i = 0; i < table.count(); ++i)
    table.values<InterpolationTap>()[i] = {static_cast<int32_t>(positions.values<int64_t>()[i] * stride),
                                           weights.values<float>()[i]};
  return table;
}

std::vector<View> query_views(const Step& step) {
  const int rank = static_cast<int>(step.output.shape().size()) - 1;
  std::vector<View> views{without_axis(step.output.view, rank)};
  for (const Operand& input : step.inputs) {
    const View over_queries{views[0].shape, input.view.strides, input.view.offset};
    View& view = views.emplace_back(over_queries);
    view.strides.resize(rank);
    if (views.size() > 1 + GridSample::kFirstImage) view.strides.back() = 0;
  }
  return simplify_together(views);
}

std::optional<LaneWork> lane_work_of(const Step& step) {
  static_assert(static_cast<int>(LaneKind::norm) == static_cast<int>(Reduce::Kind::norm));
  if (const auto* op = step.as<Reduce>()) return LaneWork{static_cast<LaneKind>(op->kind), op->axis};
  if (const auto* op = step.as<Softmax>()) return LaneWork{LaneKind::softmax, op->axis};
  if (const auto* op = step.as<Expectation>()) return LaneWork{LaneKind::expectation, op->axis, &op->values};
  if (const auto* op = step.as<Normalise>())
    return LaneWork{LaneKind::normalise, op->axis, &op->scale, &op->shift, op->epsilon, op->activation};
  if (const auto* op = step.as<Moments>())
    return LaneWork{.kind = op->epsilon ? LaneKind::standardising : LaneKind::spread,
                    .axis = op->axis,
                    .epsilon = op->epsilon.value_or(0)};
  return std::nullopt;
}

}  // namespace anyfer
