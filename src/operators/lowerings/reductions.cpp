#include <algorithm>

#include "operators/compose.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

using Kind = Reduce::Kind;
using Axes = std::vector<int>;

/// The axes became an input in operator set `since`.
template <Value (*reduction)(const Value&, const Axes&), int since = 18>
Results over_axes(Call& call) {
  const Value x = call.input(0);
  Axes axes = normalise_axes(call.moved_ints("axes", since, 1), x.rank());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  const Value y = reduction(x, axes);
  if (call.flag("keepdims", true)) return y;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.shape()[axis]);
  }
  return reshape(y, shape);
}

template <Kind kind>
Value plain(const Value& x, const Axes& axes) {
  return reduce_axes(kind, x, axes);
}

Value sum_of_sizes(const Value& x, const Axes& axes) { return reduce_axes(Kind::sum, unary(ScalarOp::abs, x), axes); }
Value sum_of_squares(const Value& x, const Axes& axes) { return reduce_axes(Kind::sum, x * x, axes); }
Value euclidean_norm(const Value& x, const Axes& axes) { return unary(ScalarOp::sqrt, sum_of_squares(x, axes)); }
Value log_sum(const Value& x, const Axes& axes) { return unary(ScalarOp::log, reduce_axes(Kind::sum, x, axes)); }

/// The shift keeps exp from overflowing. An infinite one would give NaN.
Value log_sum_exp(const Value& x, const Axes& axes) {
  const Value largest = reduce_axes(Kind::max, x, axes);
  const Value shift = select(less(unary(ScalarOp::abs, largest), scalar(INFINITY)), largest, scalar(0));
  return log_sum(unary(ScalarOp::exp, x - shift), axes) + shift;
}

Value reversed(const Value& x, int axis) { return slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1); }

template <Kind extreme>
Results position_of(Call& call) {
  Value x = call.input(0);
  const int axis = normalise_axis(call.integer("axis", 0), x.rank());
  const int64_t last = in_range(x.shape()[axis], 1, kMaxElements, "the length of the axis") - 1;
  const bool from_end = call.flag("select_last_index");
  if (from_end) x = reversed(x, axis);
  Value index;
  if (is_float(x.dtype()) || size_of(x.dtype()) <= 2) {
    index = reduce(extreme == Kind::max ? Kind::argmax : Kind::argmin, cast(x, DType::f32), axis);
  } else {  // Wide integers are not exact as floats.
    index = reduce(Kind::argmax, cast(equal(x, reduce_axes(extreme, x, {axis})), DType::f32), axis);
  }
  if (from_end) index = integer(last) - index;
  return call.flag("keepdims", true) ? index : squeeze(index, axis);
}

/// Each round doubles the span that every element covers.
template <ScalarOp op>
Results running(Call& call) {
  Value x = call.input(0);
  const int axis = normalise_axis(call.known_int(1), x.rank());
  const int64_t length = x.shape()[axis];
  const bool from_end = call.flag("reverse"), is_exclusive = call.flag("exclusive");
  if (length == 0) return x;
  if (from_end) x = reversed(x, axis);
  if (is_exclusive) x = pad_axis(x, axis, 1, -1, integer(op == ScalarOp::mul, x.dtype()));
  for (int64_t span = 1; span < length; span *= 2) {
    const Value later = pointwise(op, {slice(x, axis, span, length - span), slice(x, axis, 0, length - span)});
    x = concat({slice(x, axis, 0, span), later}, axis);
  }
  return from_end ? reversed(x, axis) : x;
}

/// The indices of the largest integers. Floats hold 22 bits exactly, so this is a radix sort with digits of that size.
Value rank_integers(const Value& x, int axis, int64_t count, int bits) {
  constexpr int kDigitBits = 22;
  const Value base = integer(int64_t{1} << kDigitBits), mask = base - integer(1);
  Value rest = x, order;
  for (; bits > 0; bits -= kDigitBits) {
    const bool is_last = bits <= kDigitBits;
    const Value digit = is_last ? rest : pointwise(ScalarOp::bit_and, {rest, mask});
    const Value keys = cast(order ? gather(digit, axis, order) : digit, DType::f32);
    const Value sorted = make_node(TopK{axis, is_last ? count : x.shape()[axis]}, {keys});
    order = order ? gather(order, axis, sorted) : sorted;
    rest = (rest - digit) / base;
  }
  return order;
}

Results top_k(Call& call) {
  call.ignore({"sorted"});  // Any order will do for an unsorted result.
  const Value x = call.input(0);
  const int axis = normalise_axis(call.integer("axis", -1), x.rank());
  const int64_t count = call.version() < 10 ? call.attribute<int64_t>("k") : call.known_int(1);
  const bool largest = call.flag("largest", true);
  Value indices;
  if (is_float(x.dtype())) {
    indices = make_node(TopK{axis, count}, {largest ? x : unary(ScalarOp::neg, x)});
  } else {
    const Value wide = cast(x, DType::i64);
    indices = rank_integers(largest ? wide : unary(ScalarOp::bit_not, wide), axis, count, 8 * size_of(x.dtype()));
  }
  return std::vector{gather(x, axis, indices), indices};
}

constexpr Operator kReductionOperators[] = {
    {"ArgMax", position_of<Kind::max>},
    {"ArgMin", position_of<Kind::min>},
    {"CumProd", running<ScalarOp::mul>, "The axis is known."},
    {"CumSum", running<ScalarOp::add>, "The axis is known."},
    {"ReduceL1", over_axes<sum_of_sizes>, "The axes are known."},
    {"ReduceL2", over_axes<euclidean_norm>, "The axes are known. Floats."},
    {"ReduceLogSum", over_axes<log_sum>, "The axes are known. Floats."},
    {"ReduceLogSumExp", over_axes<log_sum_exp>, "The axes are known. Floats."},
    {"ReduceMax", over_axes<plain<Kind::max>>,
     "The axes are known. Whether a NaN among the numbers is passed on is not defined."},
    {"ReduceMean", over_axes<plain<Kind::mean>>, "The axes are known."},
    {"ReduceMin", over_axes<plain<Kind::min>>,
     "The axes are known. Whether a NaN among the numbers is passed on is not defined."},
    {"ReduceProd", over_axes<plain<Kind::product>>, "The axes are known."},
    {"ReduceSum", over_axes<plain<Kind::sum>, 13>, "The axes are known."},
    {"ReduceSumSquare", over_axes<sum_of_squares>, "The axes are known."},
    {"TopK", top_k, "The count is known."},
};

}  // namespace

const OperatorFamily kReductions{"Reductions and ranking", kReductionOperators};

}  // namespace anyfer
