#pragma once

// Small compositions of primitives that many lowerings share. Axes of type int count from the front.

#include "graph/builder.hpp"
#include "operators/call.hpp"

namespace anyfer {

/// Limits on what a lowering builds from a few numbers in a file: the elements of one table, and the repetitions of
/// one group of nodes.
constexpr int64_t kMaxTableElements = int64_t{1} << 24, kMaxRepeats = 4096;

/// Returns `value`, or fails and calls it `what`.
int64_t in_range(int64_t value, int64_t lowest, int64_t highest, std::string_view what);
/// Counts negative axes from the end. Fails on one that is out of range or repeated.
std::vector<int> normalise_axes(const Ints& axes, size_t rank);
/// first, first + 1, ..., end - 1
std::vector<int> axis_range(int first, int end);
/// The number of elements in axes first to end - 1.
int64_t count_between(const Shape& shape, int first, int end);
Shape joined(Shape front, const Shape& back);

// Constants
Value integer(int64_t value, DType dtype = DType::i64);  ///< A scalar; `dtype` may be f32 too.
inline Value zero_like(const Value& x) { return integer(0, x.dtype()); }
Value int_list(const Ints& values);
Value float_list(const std::vector<float>& values);
Value iota(int64_t count);  ///< i64 0, 1, ...

// Elementwise
inline Value unary(ScalarOp op, const Value& x) { return pointwise(op, {x}); }
inline Value minimum(const Value& a, const Value& b) { return pointwise(ScalarOp::min, {a, b}); }
inline Value maximum(const Value& a, const Value& b) { return pointwise(ScalarOp::max, {a, b}); }
inline Value equal(const Value& a, const Value& b) { return pointwise(ScalarOp::equal, {a, b}); }
inline Value less(const Value& a, const Value& b) { return pointwise(ScalarOp::less, {a, b}); }
inline Value less_equal(const Value& a, const Value& b) { return pointwise(ScalarOp::less_equal, {a, b}); }
inline Value both(const Value& a, const Value& b) { return pointwise(ScalarOp::bit_and, {a, b}); }
inline Value negated(const Value& condition) { return equal(condition, integer(0, DType::boolean)); }
inline Value select(const Value& condition, const Value& a, const Value& b) {
  return pointwise(ScalarOp::select, {condition, a, b});
}
inline Value scaled(const Value& x, float factor) { return factor == 1 ? x : x * scalar(factor); }

// Views
Value unsqueeze(const Value& x, int axis);
Value squeeze(const Value& x, int axis);
Value move_axis(const Value& x, int from, int to);
/// Makes one axis of axes first to end - 1.
Value merge_axes(const Value& x, int first, int end);
/// Makes several axes of one.
Value split_axis(const Value& x, int axis, const Shape& parts);
/// All of `list` on one axis of a tensor of the given rank.
Value along(const Value& list, int axis, int rank);

// Copies
/// The Gather primitive, with indices of any integer type.
Value gather(const Value& x, int axis, const Value& indices);
/// The listed positions of an axis, as a view where they are evenly spaced. Fails on one outside the axis.
Value take(const Value& x, int axis, const Ints& positions);
/// Adds elements of the scalar `fill` to both ends of an axis. A negative amount removes elements.
Value pad_axis(const Value& x, int axis, int64_t before, int64_t after, const Value& fill);

/// Reduces the listed axes to length 1. Not for the arg kinds. Integers and booleans are reduced exactly.
Value reduce_axes(Reduce::Kind kind, const Value& x, std::vector<int> axes);
Value log_softmax(const Value& x, int64_t axis);
/// NumPy's matmul: either operand may be a vector. Integers are multiplied exactly.
Value matrix_product(const Value& a, const Value& b);

}  // namespace anyfer
