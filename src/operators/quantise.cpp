#include "operators/quantise.hpp"

#include <algorithm>

#include "operators/compose.hpp"

namespace anyfer {
namespace {

bool is_only(const Value& x, ScalarOp op) {
  return x.as<Pointwise>() && x.as<Pointwise>()->program.size() == 1 && x.as<Pointwise>()->program[0].op == op;
}

/// Writes one Pointwise of floats, in which a number stands for its slot. Fusion would make the same of single
/// operations, but a dynamically quantised model has so many that this halves the time for planning it.
class Formula {
 public:
  explicit Formula(uint8_t inputs) : slots_(inputs) {}

  uint8_t number(float value) { return append({.op = ScalarOp::literal, .literal = value}); }
  uint8_t operator()(ScalarOp op, uint8_t a, uint8_t b = 0, uint8_t c = 0) {
    return append({op, DType::f32, is_comparison(op) ? DType::boolean : DType::f32, {a, b, c}});
  }
  /// Ends with x, clamped to a byte's range.
  Pointwise saturating(uint8_t x) {
    const uint8_t floored = (*this)(ScalarOp::max, x, number(0));
    (*this)(ScalarOp::min, floored, number(UINT8_MAX));
    return op;
  }

  Pointwise op;

 private:
  uint8_t append(const Instruction& instruction) {
    op.program.push_back(instruction);
    return slots_++;
  }

  uint8_t slots_;
};

/// Of the least and the largest element.
const Pointwise kScaleOfRange = [] {
  using enum ScalarOp;
  Formula f(2);
  const uint8_t zero = f.number(0), low = f(min, 0, zero), high = f(max, 1, zero), span = f(sub, high, low);
  const uint8_t is_empty = f(equal, low, high), step = f(div, span, f.number(UINT8_MAX));
  f(select, is_empty, f.number(1), step);
  return f.op;
}();

/// Of the least element and the scale.
const Pointwise kZeroPointOfRange = [] {
  using enum ScalarOp;
  Formula f(2);
  return f.saturating(f(round, f(div, f(neg, f(min, 0, f.number(0))), 1)));
}();

/// Of the elements, the scale and the zero point.
const Pointwise kBytesInRange = [] {
  using enum ScalarOp;
  Formula f(3);
  return f.saturating(f(add, f(round, f(div, 0, 1)), 2));
}();

/// Of the sums, the zero point and the weights' totals.
const Pointwise kCentredSums = [] {
  Formula f(3);
  f(ScalarOp::sub, 0, f(ScalarOp::mul, 1, 2));
  return f.op;
}();

/// Whether x is a zero point or the bytes of quantise_by_range(). No other lowering writes programs as long.
bool holds_bytes(const Value& x) {
  const auto is = [&](const Pointwise& formula) {
    return std::ranges::equal(x.as<Pointwise>()->program, formula.program, {}, &Instruction::op, &Instruction::op);
  };
  return x.as<Pointwise>() && (is(kZeroPointOfRange) || is(kBytesInRange));
}

/// Whether f32 holds the sum of any bytes times a filter. The zero point's share is only taken off afterwards.
bool has_exact_sums(const Tensor& filters) {
  constexpr double kMostOfOneSign = 1 << 16;
  const int64_t depth = filters.count() / filters.shape()[0];
  for (int64_t first = 0; first < filters.count(); first += depth) {
    double above = 0, below = 0;
    for (const float weight : filters.values<float>().subspan(first, depth)) (weight > 0 ? above : below) += weight;
    if (std::max(above, -below) > kMostOfOneSign) return false;
  }
  return true;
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
  const Value all = merge_axes(x, 0, x.rank());
  const Value low = reshape(reduce(Reduce::Kind::min, all, 0), {}),
              high = reshape(reduce(Reduce::Kind::max, all, 0), {});
  const Value scale = make_node(kScaleOfRange, {low, high}), zero_point = make_node(kZeroPointOfRange, {low, scale});
  return {make_node(kBytesInRange, {x, scale, zero_point}), scale, zero_point};
}

Value product_of_bytes(const Value& x, const Value& zero_point, const Value& weights) {
  Conv conv = conv_of_matrix(weights);
  const auto check = [&] { return Tensor::from_floats({}, {has_exact_sums(conv.weights) ? 1.0F : 0.0F}); };
  if (conv.weights.summary("exact", check).values<float>()[0] == 0) return {};
  const int64_t columns = conv.output_channels();
  const auto ones = [&] { return Tensor::from_floats({columns}, std::vector<float>(columns, 1)); };
  conv.integer = {{.dtype = x.dtype()}, conv.weights.summary("ones", ones)};
  const Tensor totals = conv.weights.summary("totals", [&] {
    Tensor sums({DType::f32, {columns}});
    std::ranges::transform(conv.filter_summaries(), sums.values<float>().begin(), &FilterSummary::sum);
    conv.weights.forget_elements();
    return sums;
  });
  return make_node(kCentredSums,
                   {multiply_rows(std::move(conv), x), reshape(as_floats(zero_point), {}), constant(totals)});
}

}  // namespace anyfer
