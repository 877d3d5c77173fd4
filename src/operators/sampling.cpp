#include "operators/sampling.hpp"

#include "operators/compose.hpp"
#include "operators/interpolation.hpp"

namespace anyfer {
namespace {

constexpr int64_t kFixedOne = int64_t{1} << 24;
constexpr float kFarOutside = 1 << 30;

/// A coordinate as a pixel and the distance past it.
struct Place {
  Value pixel, fraction;
};

/// Splits in fixed point, because floats that feed only integers are kept in f32 at every precision. In f16, a
/// coordinate of 200 would be off by a sixteenth of a pixel.
Place split(const Value& coordinate) {
  const Value fixed = cast(coordinate * scalar(kFixedOne), DType::i64);
  const Value rest = pointwise(ScalarOp::bit_and, {fixed, integer(kFixedOne - 1)});
  // One node, so that the large float in the middle is never stored.
  const Pointwise to_fraction{{{ScalarOp::cast, DType::i64, DType::f32},
                               {.op = ScalarOp::literal, .literal = 1.0F / kFixedOne},
                               {.op = ScalarOp::mul, .operands = {1, 2}}}};
  return {(fixed - rest) / integer(kFixedOne), make_node(to_fraction, {rest})};
}

Tap tap_at(const Value& pixel, const Value& weight, int64_t length, Beyond beyond) {
  if (beyond == Beyond::zeros || beyond == Beyond::border) {
    const Value inside = minimum(maximum(pixel, integer(0)), integer(length - 1));
    return {inside, beyond == Beyond::zeros ? select(equal(inside, pixel), weight, scalar(0)) : weight};
  }
  const int64_t edge = beyond == Beyond::mirror_on_edge;
  const int64_t period = std::max<int64_t>(2 * (length - 1 + edge), 1);
  const Value phase = pointwise(ScalarOp::remainder, {maximum(pixel, integer(-edge) - pixel), integer(period)});
  return {minimum(phase, integer(period - edge) - phase), weight};
}

Value polynomial(const float (&coefficients)[4], const Value& x) {
  Value sum = scalar(coefficients[0]);
  for (int i = 1; i < 4; ++i) sum = sum * x + scalar(coefficients[i]);
  return sum;
}

}  // namespace

std::vector<Tap> taps_at(const Value& coordinate, int64_t length, Filter filter, Beyond beyond) {
  const Value bounded = activate(coordinate, {Activation::Kind::clamp, -kFarOutside, kFarOutside});
  if (filter == Filter::nearest) {
    return {tap_at(cast(unary(ScalarOp::round, bounded), DType::i64), scalar(1), length, beyond)};
  }
  const auto [pixel, past] = split(bounded);
  const auto tap = [&](int64_t offset, const Value& weight) {
    return tap_at(offset == 0 ? pixel : pixel + integer(offset), weight, length, beyond);
  };
  const Value before = scalar(1) - past;
  if (filter == Filter::linear) return {tap(0, before), tap(1, past)};
  const CubicKernel cubic{-0.75F};
  return {tap(-1, polynomial(cubic.far, past + scalar(1))), tap(0, polynomial(cubic.near, past)),
          tap(1, polynomial(cubic.near, before)), tap(2, polynomial(cubic.far, before + scalar(1)))};
}

std::vector<Tap> merge_taps(const std::vector<Tap>& outer, const std::vector<Tap>& inner, int64_t inner_length) {
  in_range(outer.size() * inner.size(), 1, kMaxRepeats, "the number of taps");
  std::vector<Tap> taps;
  for (const Tap& a : outer) {
    const Value start = a.index * integer(inner_length);
    for (const Tap& b : inner) taps.push_back({start + b.index, a.weight * b.weight});
  }
  return taps;
}

Value pixel_table(const Value& x) { return move_axis(merge_axes(x, 2, x.rank()), 1, 2); }

Value sample(const Value& table, const std::vector<Tap>& taps, ScalarOp op) {
  const int64_t batch = table.shape()[0];
  Value result;
  for (const auto& [index, weight] : taps) {
    const Shape places = broadcast_shapes(index.shape(), weight.shape());
    const Shape column{batch, element_count(places) / std::max<int64_t>(batch, 1), 1};
    const Value rows = gather(table, 1, reshape(broadcast(index, places), column));
    const Value term = rows * (weight.rank() == 0 ? weight : reshape(broadcast(weight, places), column));
    result = result ? pointwise(op, {result, term}) : term;
  }
  return result;
}

}  // namespace anyfer
