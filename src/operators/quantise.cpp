#include "operators/quantise.hpp"

#include "operators/compose.hpp"

namespace anyfer {
namespace {

bool is_only(const Value& x, ScalarOp op) {
  return x.as<Pointwise>() && x.as<Pointwise>()->program.size() == 1 && x.as<Pointwise>()->program[0].op == op;
}

/// The first operand, if x is `op` of that and the given number.
Value operand_beside(const Value& x, ScalarOp op, float number) {
  if (!x || !is_only(x, op)) return {};
  const Tensor* other = x->inputs[1].constant();
  return other && other->count() == 1 && other->to_floats()[0] == number ? x->inputs[0] : Value();
}

/// What x clamps to a byte's range, if it does.
Value clamped_to_byte(const Value& x) {
  return operand_beside(operand_beside(x, ScalarOp::min, UINT8_MAX), ScalarOp::max, 0);
}

/// Whether x is what quantise_by_range() makes: a zero point, or rounded steps from one.
bool holds_bytes(const Value& x) {
  const auto is_rounded = [](const Value& steps) { return steps && is_only(steps, ScalarOp::round); };
  const Value steps = clamped_to_byte(x);
  if (!steps || !is_only(steps, ScalarOp::add)) return is_rounded(steps);
  return is_rounded(steps->inputs[0]) && is_rounded(clamped_to_byte(steps->inputs[1]));
}

}  // namespace

Value as_floats(const Value& x) {
  if (is_only(x, ScalarOp::cast) && x->inputs[0].dtype() == DType::f32) {
    const Value& floats = x->inputs[0];
    if (x.dtype() == DType::u8 && holds_bytes(floats)) return floats;
    if (x.dtype() == DType::i32 && is_only(floats, ScalarOp::round)) return floats;
  }
  return cast(x, DType::f32);
}

Value DynamicBytes::centred() const { return bytes - zero_point; }

DynamicBytes quantise_by_range(const Value& x) {
  const Activation to_byte{Activation::Kind::clamp, 0, UINT8_MAX};
  const Value all = merge_axes(x, 0, x.rank());
  const Value low = minimum(reshape(reduce(Reduce::Kind::min, all, 0), {}), scalar(0));
  const Value high = maximum(reshape(reduce(Reduce::Kind::max, all, 0), {}), scalar(0));
  const Value scale = select(equal(low, high), scalar(1), (high - low) / scalar(UINT8_MAX));
  const Value zero_point = activate(unary(ScalarOp::round, unary(ScalarOp::neg, low) / scale), to_byte);
  return {activate(unary(ScalarOp::round, x / scale) + zero_point, to_byte), scale, zero_point};
}

}  // namespace anyfer
