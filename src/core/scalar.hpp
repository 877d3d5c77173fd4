#pragma once

// What each elementwise operation means, for one element. Also compiled into GPU kernels.

#include <cmath>
#include <cstdint>

#include "core/dtype.hpp"

namespace anyfer {

// clang-format off
enum class ScalarOp : uint8_t {
  literal,
  // One operand
  cast, neg, abs, sign, floor, ceil, round, sqrt, exp, log, log1p, expm1, sin, cos, tan, asin, acos, atan, tanh, erf,
  sigmoid, silu, gelu, hard_swish, bit_not,
  // Two. An integer `div` and every `remainder` go towards zero, as in C. Integer division by zero gives zero.
  add, sub, mul, div, remainder, pow, min, max, equal, less, less_equal, bit_and, bit_or, bit_xor,
  shift_left, shift_right,
  // Three: a boolean, the value if it is true, the value if it is false.
  select,
};
// clang-format on

ANYFER_HOST_DEVICE constexpr int arity(ScalarOp op) {
  return (op >= ScalarOp::cast) + (op >= ScalarOp::add) + (op >= ScalarOp::select);
}

ANYFER_HOST_DEVICE constexpr bool is_comparison(ScalarOp op) {
  return op >= ScalarOp::equal && op <= ScalarOp::less_equal;
}

/// An element in flight: floats of every width are computed as `f`, integers and booleans as `i`.
union Scalar {
  int64_t i;
  float f;
};

/// One step of an elementwise program. Operands are slots: the program's inputs, then each instruction's result.
struct Instruction {
  ScalarOp op = ScalarOp::cast;
  DType from = DType::f32;  ///< The operands' type (for `select`, that of the two values).
  DType to = DType::f32;
  uint8_t operands[3] = {};
  float literal = 0;
};

/// Towards zero, and defined for every input: NaN gives 0 and the range saturates.
ANYFER_HOST_DEVICE inline int64_t truncate_to_int(double x) {
  if (x >= 0x1p63) return INT64_MAX;
  if (x <= -0x1p63) return INT64_MIN;
  return std::isnan(x) ? 0 : static_cast<int64_t>(x);
}

/// An operation from floats to a float.
ANYFER_HOST_DEVICE inline float evaluate_float(ScalarOp op, float a, float b) {
  // clang-format off
  switch (op) {
    case ScalarOp::neg: return -a;
    case ScalarOp::abs: return fabsf(a);
    case ScalarOp::sign: return a > 0 ? 1.0F : a < 0 ? -1.0F : a;
    case ScalarOp::floor: return floorf(a);
    case ScalarOp::ceil: return ceilf(a);
    case ScalarOp::round: return rintf(a);
    case ScalarOp::sqrt: return sqrtf(a);
    case ScalarOp::exp: return expf(a);
    case ScalarOp::log: return logf(a);
    case ScalarOp::log1p: return log1pf(a);
    case ScalarOp::expm1: return expm1f(a);
    case ScalarOp::sin: return sinf(a);
    case ScalarOp::cos: return cosf(a);
    case ScalarOp::tan: return tanf(a);
    case ScalarOp::asin: return asinf(a);
    case ScalarOp::acos: return acosf(a);
    case ScalarOp::atan: return atanf(a);
    case ScalarOp::tanh: return tanhf(a);
    case ScalarOp::erf: return erff(a);
    case ScalarOp::sigmoid: return 1 / (1 + expf(-a));
    case ScalarOp::silu: return a / (1 + expf(-a));
    case ScalarOp::gelu: return 0.5F * a * (1 + erff(a * 0.70710678F));
    case ScalarOp::hard_swish: return a * fminf(fmaxf(a / 6 + 0.5F, 0), 1);
    case ScalarOp::add: return a + b;
    case ScalarOp::sub: return a - b;
    case ScalarOp::mul: return a * b;
    case ScalarOp::div: return a / b;
    case ScalarOp::remainder: return fmodf(a, b);
    case ScalarOp::pow: return powf(a, b);
    case ScalarOp::min: return a < b || std::isnan(a) ? a : b;
    case ScalarOp::max: return a > b || std::isnan(a) ? a : b;
    default: return a;
  }
  // clang-format on
}

ANYFER_HOST_DEVICE inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return static_cast<int64_t>(result);
}

/// An operation on integers. Overflow wraps around.
ANYFER_HOST_DEVICE inline int64_t evaluate_int(ScalarOp op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  // clang-format off
  switch (op) {
    case ScalarOp::neg: return 0 - x;
    case ScalarOp::abs: return a < 0 ? 0 - x : x;
    case ScalarOp::sign: return (a > 0) - (a < 0);
    case ScalarOp::bit_not: return ~a;
    case ScalarOp::add: return x + y;
    case ScalarOp::sub: return x - y;
    case ScalarOp::mul: return x * y;
    case ScalarOp::div: return b == 0 ? 0 : b == -1 ? static_cast<int64_t>(0 - x) : a / b;
    case ScalarOp::remainder: return b == 0 || b == -1 ? 0 : a % b;
    case ScalarOp::pow: return integer_power(a, b);
    case ScalarOp::min: return a < b ? a : b;
    case ScalarOp::max: return a > b ? a : b;
    case ScalarOp::equal: return a == b;
    case ScalarOp::less: return a < b;
    case ScalarOp::less_equal: return a <= b;
    case ScalarOp::bit_and: return a & b;
    case ScalarOp::bit_or: return a | b;
    case ScalarOp::bit_xor: return a ^ b;
    case ScalarOp::shift_left: return y < 64 ? x << y : 0;
    case ScalarOp::shift_right: return y < 64 ? x >> y : 0;
    default: return a;
  }
  // clang-format on
}

/// The value that `x` has once it is stored as `type`.
ANYFER_HOST_DEVICE inline int64_t wrap_to(DType type, int64_t x) {
  if (type == DType::boolean) return x != 0;
  const int unused_bits = 64 - 8 * size_of(type);
  const uint64_t shifted = static_cast<uint64_t>(x) << unused_bits;
  const bool is_signed = type == DType::i8 || type == DType::i16 || type == DType::i32;
  return is_signed ? static_cast<int64_t>(shifted) >> unused_bits : static_cast<int64_t>(shifted >> unused_bits);
}

ANYFER_HOST_DEVICE inline Scalar evaluate(const Instruction& instruction, Scalar a, Scalar b, Scalar c) {
  const ScalarOp op = instruction.op;
  if (op == ScalarOp::literal) return {.f = instruction.literal};
  if (op == ScalarOp::select) return a.i != 0 ? b : c;
  if (!is_float(instruction.from)) {
    if (is_float(instruction.to)) return {.f = static_cast<float>(a.i)};
    return {.i = wrap_to(instruction.to, evaluate_int(op, a.i, b.i))};
  }
  if (is_float(instruction.to)) return {.f = evaluate_float(op, a.f, b.f)};
  if (op == ScalarOp::equal) return {.i = a.f == b.f};
  if (op == ScalarOp::less) return {.i = a.f < b.f};
  if (op == ScalarOp::less_equal) return {.i = a.f <= b.f};
  return {.i = instruction.to == DType::boolean ? a.f != 0 : wrap_to(instruction.to, truncate_to_int(a.f))};
}

}  // namespace anyfer
