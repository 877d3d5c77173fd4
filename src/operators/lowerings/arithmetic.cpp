#include <algorithm>
#include <numbers>

#include "operators/compose.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

using Op = ScalarOp;

template <Op op>
Results one_operand(Call& call) {
  return unary(op, call.input(0));
}

template <Op op>
Results two_operands(Call& call) {
  return pointwise(op, {call.input(0), call.input(1)});
}

template <Op op>
Results swapped_operands(Call& call) {
  return pointwise(op, {call.input(1), call.input(0)});
}

/// A vocoder takes the phase of each bin of a spectrum, and some bins are exactly zero.
Results arc_tangent(Call& call) {
  const Value slope = call.input(0);
  const auto* op = slope.as<Pointwise>();
  if (!op || op->program.size() != 1 || op->program[0].op != Op::div || !is_float(slope.dtype()))
    return unary(Op::atan, slope);
  const Value &y = slope->inputs[0], &x = slope->inputs[1];
  return unary(Op::atan, select(equal(unary(Op::abs, y) + unary(Op::abs, x), scalar(0)), scalar(0), slope));
}

template <Op op>
Results any_operands(Call& call) {
  Value result = call.input(0);
  for (size_t i = 1; i < call.input_count(); ++i) result = pointwise(op, {result, call.input(i)});
  return result;
}

Results mean(Call& call) { return any_operands<Op::add>(call).values[0] / scalar(call.input_count()); }

Results power(Call& call) {
  const Value base = call.input(0), exponent = call.input(1);
  if (is_float(exponent.dtype()) && !is_float(base.dtype())) {
    const auto is_whole = [](float value) { return value == std::trunc(value); };
    if (!std::ranges::all_of(call.known(1).to_floats(), is_whole))
      fail("a fractional power of integers is not supported");
  }
  if (exponent.constant() && exponent.type().count() == 1 && exponent.rank() <= base.rank()) {
    const float value = exponent.constant()->to_floats()[0];
    if (value == 2) return base * base;
    if (value == 3) return base * base * base;
  }
  const DType wide = is_float(base.dtype()) ? DType::f32 : DType::i64;
  return cast(pointwise(Op::pow, {cast(base, wide), cast(exponent, wide)}), base.dtype());
}

Results modulo(Call& call) {
  const Value divisor = call.input(1), zero = zero_like(divisor);
  const Value remainder = pointwise(Op::remainder, {call.input(0), divisor});
  if (call.flag("fmod")) return remainder;
  // Without fmod, the result takes the divisor's sign.
  const Value signs_agree = equal(less(remainder, zero), less(divisor, zero));
  return select(pointwise(Op::bit_or, {signs_agree, equal(remainder, zero)}), remainder, remainder + divisor);
}

Results bit_shift(Call& call) {
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const Value x = call.input(0);
  if (x.dtype() != DType::u8 && x.dtype() != DType::u16 && x.dtype() != DType::u32) {
    fail("a shift of {} is not supported", name_of(x.dtype()));
  }
  return pointwise(left ? Op::shift_left : Op::shift_right, {x, call.input(1)});
}

Results is_infinite(Call& call) {
  const Value x = call.float_input(0);
  const auto is = [&](float infinity, bool wanted) { return equal(x, scalar(wanted ? infinity : NAN)); };
  return pointwise(Op::bit_or, {is(INFINITY, call.flag("detect_positive", true)),
                                is(-INFINITY, call.flag("detect_negative", true))});
}

// The hyperbolic functions are arranged to keep their precision near zero, and to overflow only where the result does.

Results hyperbolic_sine(Call& call) {
  const Value half = call.float_input(0) * scalar(0.5F);
  const Value up = unary(Op::expm1, half), down = unary(Op::expm1, unary(Op::neg, half));
  return (up - down) * ((up + down) * scalar(0.5F) + scalar(1));  // 2 sinh(x/2) cosh(x/2)
}

Results hyperbolic_cosine(Call& call) {
  const Value root = unary(Op::exp, unary(Op::abs, call.float_input(0)) * scalar(0.5F));
  return root * scalar(0.5F) * root + scalar(0.5F) / root / root;
}

/// log(1 + moderate) for small x, and the limit log(2x) where squaring x could overflow.
Value inverse_hyperbolic(const Value& x, const Value& moderate) {
  return select(less(x, scalar(4096)), unary(Op::log1p, moderate),
                unary(Op::log, x) + scalar(std::numbers::ln2_v<float>));
}

Results inverse_sine(Call& call) {
  const Value x = call.float_input(0), size = unary(Op::abs, x), square = x * x;
  const Value moderate = size + square / (unary(Op::sqrt, square + scalar(1)) + scalar(1));
  return unary(Op::sign, x) * inverse_hyperbolic(size, moderate);
}

Results inverse_cosine(Call& call) {
  const Value x = call.float_input(0), excess = x - scalar(1);
  return inverse_hyperbolic(x, excess + unary(Op::sqrt, excess) * unary(Op::sqrt, x + scalar(1)));
}

Results inverse_tangent(Call& call) {
  const Value x = call.float_input(0);
  return (unary(Op::log1p, x) - unary(Op::log1p, unary(Op::neg, x))) * scalar(0.5F);
}

constexpr Operator kArithmeticOperators[] = {
    {"Abs", one_operand<Op::abs>},
    {"Acos", one_operand<Op::acos>},
    {"Acosh", inverse_cosine},
    {"Add", two_operands<Op::add>},
    {"And", two_operands<Op::bit_and>},
    {"Asin", one_operand<Op::asin>},
    {"Asinh", inverse_sine},
    {"Atan", arc_tangent, "Straight after a Div of 0 by 0 it gives 0, not NaN, as exporters spell atan2 so."},
    {"Atanh", inverse_tangent},
    {"BitShift", bit_shift, "Unsigned integers."},
    {"BitwiseAnd", two_operands<Op::bit_and>},
    {"BitwiseNot", one_operand<Op::bit_not>},
    {"BitwiseOr", two_operands<Op::bit_or>},
    {"BitwiseXor", two_operands<Op::bit_xor>},
    {"Ceil", one_operand<Op::ceil>},
    {"Cos", one_operand<Op::cos>},
    {"Cosh", hyperbolic_cosine},
    {"Div", two_operands<Op::div>, "Integer division by zero gives zero."},
    {"Equal", two_operands<Op::equal>},
    {"Erf", one_operand<Op::erf>},
    {"Exp", one_operand<Op::exp>},
    {"Expm1", one_operand<Op::expm1>},
    {"Floor", one_operand<Op::floor>},
    {"Greater", swapped_operands<Op::less>},
    {"GreaterOrEqual", swapped_operands<Op::less_equal>},
    {"IsInf", is_infinite},
    {"IsNaN", [](Call& call) -> Results { return negated(equal(call.input(0), call.input(0))); }},
    {"Less", two_operands<Op::less>},
    {"LessOrEqual", two_operands<Op::less_equal>},
    {"Log", one_operand<Op::log>},
    {"Log1p", one_operand<Op::log1p>},
    {"Max", any_operands<Op::max>},
    {"Mean", mean},
    {"Min", any_operands<Op::min>},
    {"Mod", modulo},
    {"Mul", two_operands<Op::mul>},
    {"Neg", one_operand<Op::neg>},
    {"Not", [](Call& call) -> Results { return negated(call.input(0)); }},
    {"Or", two_operands<Op::bit_or>},
    {"Pow", power, "A float exponent of integers is known and whole."},
    {"Reciprocal", [](Call& call) -> Results { return scalar(1) / call.float_input(0); }},
    {"Round", one_operand<Op::round>},
    {"Sign", one_operand<Op::sign>},
    {"Sin", one_operand<Op::sin>},
    {"Sinh", hyperbolic_sine},
    {"Sqrt", one_operand<Op::sqrt>},
    {"Sub", two_operands<Op::sub>},
    {"Sum", any_operands<Op::add>},
    {"Tan", one_operand<Op::tan>},
    {"Where", [](Call& call) -> Results { return select(call.input(0), call.input(1), call.input(2)); }},
    {"Xor", two_operands<Op::bit_xor>},
};

}  // namespace

const OperatorFamily kArithmetic{"Arithmetic and logic", kArithmeticOperators};

}  // namespace anyfer
