// core/scalar.hpp for floats. Vulkan allows its sine an error of 2^-11, its division 2.5 units in the last place, and
// leaves much undefined outside the usual ranges, so most functions are spelt out.

// Mesa unrolls no loop that holds another. So a shader whose interpreter is to be folded away makes this a constant,
// which is false unless its program has an operation that loops.
#ifndef MAY_LOOP
#define MAY_LOOP true
#endif

const float kPi = 3.14159265;

#if IS_LEAST
bool is_finite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFF) < 0x7F800000; }  // The driver may take every float for that.
#else
bool is_finite(float x) { return abs(x) < INFINITY; }
#endif

float with_sign(float size, float of) { return uintBitsToFloat(floatBitsToUint(size) ^ floatBitsToUint(of) & 0x80000000u); }
float upper_half(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xFFFFF000u); }

// Rounded as the host rounds it, but for near ties. The halves' products are exact, with a fused multiply-add or without.
float divide(float a, float b) {
  precise float rough = a / b;
  const float q_high = upper_half(rough), b_high = upper_half(b);
  precise float q_low = rough - q_high, b_low = b - b_high;
  precise float correction = (a - q_high * b_high - q_high * b_low - q_low * b_high - q_low * b_low) / b;
  precise float corrected = rough + correction;
  return is_finite(correction) && rough != 0 ? corrected : rough;
}

// Long division, in which every step is exact.
float remainder_of(float a, float b) {
  if (!is_finite(a) || b == 0 || isnan(b)) return NAN;
  precise float rest = abs(a);
  if (rest < abs(b)) return a;
  int rest_exponent, exponent;
  frexp(rest, rest_exponent);
  const float fraction = frexp(abs(b), exponent);
  for (int power = rest_exponent; power >= exponent; --power) {
    const float part = ldexp(2 * fraction, power - 1);
    if (rest >= part) rest -= part;
  }
  return with_sign(rest, a);
}

float logarithm(float x) { return x > 0 ? (is_finite(x) ? log(x) : x) : x == 0 ? -INFINITY : NAN; }

float log_of_one_plus(float x) {
  const float s = x / (2 + x), t = s * s;
  return abs(x) < 0.3 ? 2 * s * (1 + t * (1.0 / 3 + t * (0.2 + t * (1.0 / 7 + t / 9)))) : logarithm(1 + x);
}

float exp_minus_one(float x) {
  const float series = x * (1 + x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040))))));
  return abs(x) < 0.3 ? series : exp(x) - 1;
}

float power_of(float a, float b) {
  const bool is_whole = floor(b) == b;
  if (is_whole && abs(b) <= 64) {  // By multiplying, so that whole results are exact.
    float result = 1;
    [[unroll]] for (int bit = 0; bit < 7; ++bit, a *= a) result *= (int(abs(b)) >> bit & 1) != 0 ? a : 1;
    return b < 0 ? divide(1, result) : result;
  }
  if (a < 0 && !is_whole && is_finite(a)) return NAN;
  const float size = abs(a) == 1 && (a == 1 || !isnan(b)) ? 1 : exp(b * logarithm(abs(a)));
  return is_whole && fract(b / 2) == 0.5 ? with_sign(size, a) : size;
}

// The sine of x plus some quarter turns. Pi / 2 is taken off in three parts, the first two of which have few bits.
float sine(float x, int quarters) {
  if (!is_finite(x)) return NAN;
  const float turns = roundEven(x * (2 / kPi));
  precise float reduced = x - turns * 1.5703125 - turns * 4.83751297e-4 - turns * 7.54978995e-8;
  const float r = clamp(reduced, -1, 1), s = r * r;
  const int quadrant = int(mod(turns, 4)) + quarters;
  const float value = (quadrant & 1) == 0 ? r + r * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880)))
                                          : 1 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320)));
  return (quadrant & 2) == 0 ? value : -value;
}

// Brought within tan(pi / 8) of zero, where the series is short.
float arc_tangent(float x) {
  const float size = abs(x), eighths = size > 2.4142135 ? 2 : size > 0.41421356 ? 1 : 0;
  const float r = eighths == 2 ? -1 / size : eighths == 1 ? (size - 1) / (size + 1) : size, s = r * r;
  const float series = 1 - s * (1.0 / 3 - s * (0.2 - s * (1.0 / 7 - s * (1.0 / 9 - s * (1.0 / 11 - s / 13)))));
  return with_sign(eighths * (kPi / 4) + r * series, x);
}

float square_root(float x) { return x < 0 ? NAN : sqrt(x); }

float hyperbolic_tangent(float x) {
  const float grown = exp_minus_one(2 * abs(x));
  return with_sign(abs(x) > 10 ? 1 : grown / (grown + 2), x);
}

// 1 - erf(|x|), within 1.5e-7 (Abramowitz and Stegun, 7.1.26).
float error_tail(float x) {
  const float t = 1 / (1 + 0.3275911 * abs(x));
  return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-x * x);
}

float error_function(float x) {
  const float s = x * x;
  return abs(x) < 0.25 ? 1.12837917 * x * (1 - s * (1.0 / 3 - s * (0.1 - s / 42))) : with_sign(1 - error_tail(x), x);
}

float sigmoid(float x) { return 1 / (1 + exp(-x)); }
float hard_swish(float x) { return x * clamp(x / 6 + 0.5, 0, 1); }

float gelu(float x) {
  const float tail = 0.5 * error_tail(x * 0.70710678);
  return x * (x < 0 ? tail : 1 - tail);
}

float evaluate_float(int op, float a, float b) {
  switch (op) {
    case kOpNeg: return -a;
    case kOpAbs: return abs(a);
    case kOpSign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case kOpFloor: return floor(a);
    case kOpCeil: return ceil(a);
    case kOpRound: return roundEven(a);
    case kOpSqrt: return square_root(a);
    case kOpExp: return exp(a);
    case kOpLog: return abs(a - 1) < 0.25 ? log_of_one_plus(a - 1) : logarithm(a);
    case kOpLog1p: return log_of_one_plus(a);
    case kOpExpm1: return exp_minus_one(a);
    case kOpSin: return sine(a, 0);
    case kOpCos: return sine(a, 1);
    case kOpTan: return sine(a, 0) / sine(a, 1);
    case kOpAsin: return arc_tangent(a / square_root((1 - a) * (1 + a)));
    case kOpAcos: return 2 * arc_tangent(square_root((1 - a) / (1 + a)));
    case kOpAtan: return arc_tangent(a);
    case kOpTanh: return hyperbolic_tangent(a);
    case kOpErf: return error_function(a);
    case kOpSigmoid: return sigmoid(a);
    case kOpSilu: return a * sigmoid(a);
    case kOpGelu: return gelu(a);
    case kOpHardSwish: return hard_swish(a);
    case kOpAdd: return a + b;
    case kOpSub: return a - b;
    case kOpMul: return a * b;
    case kOpDiv: return divide(a, b);
    case kOpRemainder: return MAY_LOOP ? remainder_of(a, b) : a;
    case kOpPow: return power_of(a, b);
    case kOpMin: return a < b || isnan(a) ? a : b;
    case kOpMax: return a > b || isnan(a) ? a : b;
    default: return a;
  }
}

int op_of(Operation operation) { return operation.code & 63; }
int operand_of(Operation operation, int which) { return operation.code >> (14 + 5 * which) & 31; }

vec4 activate(int kind, float alpha, float beta, vec4 x) {
  switch (kind) {
    case kClamp: return mix(mix(x, vec4(beta), greaterThan(x, vec4(beta))), vec4(alpha), lessThan(x, vec4(alpha)));
    case kLeakyRelu: return mix(x, alpha * x, lessThan(x, vec4(0)));
    case kSigmoid: return 1 / (1 + exp(-x));
    case kSilu: return x * (1 / (1 + exp(-x)));
    case kGelu: return vec4(gelu(x.x), gelu(x.y), gelu(x.z), gelu(x.w));
    case kHardSwish: return x * clamp(x / 6 + 0.5, 0, 1);
    default: return x;
  }
}
