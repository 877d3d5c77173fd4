// The vector type, and the functions of it that activations need. Each is within about 1e-6 of the exact value,
// relative to the larger of that value and 1.

namespace anyfer::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
using Vector = hn::Vec<decltype(kFloats)>;
constexpr int kLanes = hn::MaxLanes(kFloats);
static_assert(kLanes <= kMaxLanes);

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// The first `count` floats, or a whole vector if there are more. Other lanes are zero.
HWY_INLINE Vector load_up_to(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
}

HWY_INLINE void store_up_to(Vector value, float* to, int64_t count) {
  HWY_LIKELY(count >= kLanes) ? hn::StoreU(value, kFloats, to) : hn::StoreN(value, kFloats, to, count);
}

/// The coefficients run from the highest power down.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

constexpr float kLog2E = std::numbers::log2e_v<float>;

/// 2^x + addend, where 2^x = 2^n * 2^(x - n), with n the nearest integer. It is 0 below -126.5 and infinite above
/// 127.5.
HWY_INLINE Vector power_of_two_plus(Vector x, Vector addend) {
  x = hn::Min(splat(128), hn::Max(splat(-127), x));
  // Adding 1.5 * 2^23 rounds, and leaves n in the low bits; the 127 is the bias of a float's exponent.
  const Vector magic = splat(0x1.8p23F + 127), shifted = x + magic;
  const Vector whole = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
  // A minimax fit on [-0.5, 0.5], with a relative error of 1e-7.
  const Vector fraction = polynomial(x - (shifted - magic), 0.00132647352F, 0.00967151753F, 0.0555073377F, 0.24022242F,
                                     0.693146978F, 1.0F);  // NOLINT(modernize-use-std-numbers): fitted, not ln 2.
  return hn::MulAdd(whole, fraction, addend);
}

HWY_INLINE Vector power_of_two(Vector x) { return power_of_two_plus(x, splat(0)); }

HWY_INLINE Vector keep_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

/// Squaring e^(x/2) reaches both ends of a float's range.
HWY_INLINE Vector exponential(Vector x) {
  const Vector root = power_of_two(x * splat(kLog2E / 2));
  return keep_nan(x, root * root);
}

HWY_INLINE Vector silu(Vector x) { return x / power_of_two_plus(x * splat(-kLog2E), splat(1)); }

/// Within 5e-4 of the exact value, relatively, in half the time.
HWY_INLINE Vector coarse_silu(Vector x) {
  const Vector power = x * splat(-kLog2E), fraction = power - hn::Floor(power);
  // A minimax fit of 2^x on [0, 1].
  const Vector mantissa = polynomial(fraction, 0.0780245F, 0.2260672F, 0.6958335F, 0.9999252F);
  return x * hn::ApproximateReciprocal(hn::MulByFloorPow2(mantissa, power) + splat(1));
}

HWY_INLINE Vector sigmoid(Vector x) { return keep_nan(x, splat(1) / power_of_two_plus(x * splat(-kLog2E), splat(1))); }

/// 1 - erf(|x|), by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vector erf_tail(Vector x) {
  const Vector t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  return t * polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F) *
         power_of_two(x * x * splat(-kLog2E));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = splat(0.5F) * erf_tail(x * splat(0.70710678F));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

/// For an odd function that tends to 1: near zero, where 1 - tail would cancel, it takes the Taylor series.
HWY_INLINE Vector odd_function(Vector x, Vector tail, Vector series) {
  return keep_nan(x, hn::IfThenElse(hn::Abs(x) < splat(0.125F), x * series, hn::CopySign(splat(1) - tail, x)));
}

HWY_INLINE Vector error_function(Vector x) {
  return odd_function(x, erf_tail(x), splat(1.12837917F) * polynomial(x * x, 0.1F, -1.0F / 3, 1.0F));
}

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector tail = splat(2) / (splat(1) + power_of_two(hn::Abs(x) * splat(2 * kLog2E)));
  return odd_function(x, tail, polynomial(x * x, 2.0F / 15, -1.0F / 3, 1.0F));
}

HWY_INLINE Vector hard_swish(Vector x) {
  return x * hn::Clamp(hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)), splat(0), splat(1));
}

/// Unlike hn::Clamp, it keeps a NaN on every processor.
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  if (HWY_ARCH_X86) return hn::Min(high, hn::Max(low, x));  // These give their second operand if either is a NaN.
  return hn::IfThenElse(x < low, low, hn::IfThenElse(x > high, high, x));
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
