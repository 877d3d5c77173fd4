#include "operators/compose.hpp"

#include <algorithm>
#include <numeric>

namespace anyfer {
namespace {

/// Reduce takes only floats, so this combines the two halves of the axis until one element is left.
Value reduce_integers(Reduce::Kind kind, Value x, int axis) {
  using enum Reduce::Kind;
  const int64_t length = x.shape()[axis];
  if (kind == mean) return cast(reduce_integers(sum, cast(x, DType::i64), axis) / integer(length), x.dtype());
  if (length == 0) {
    if (kind != sum && kind != product && x.dtype() != DType::boolean)
      fail("an empty axis of integers is not supported");
    return pad_axis(x, axis, 0, 1, integer(kind == product || kind == min, x.dtype()));
  }
  const ScalarOp op = kind == sum       ? ScalarOp::add
                      : kind == product ? ScalarOp::mul
                      : kind == max     ? ScalarOp::max
                                        : ScalarOp::min;
  while (x.shape()[axis] > 1) {
    const int64_t half = x.shape()[axis] / 2, odd = x.shape()[axis] % 2;
    const Value combined = pointwise(op, {slice(x, axis, 0, half), slice(x, axis, half, half)});
    x = concat({combined, slice(x, axis, 2 * half, odd)}, axis);
  }
  return x;
}

}  // namespace

int64_t in_range(int64_t value, int64_t lowest, int64_t highest, std::string_view what) {
  if (value < lowest || value > highest) fail("{} is {}, outside the range {} to {}", what, value, lowest, highest);
  return value;
}

std::vector<int> normalise_axes(const Ints& axes, size_t rank) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    const int axis = normalise_axis(given, rank);
    if (std::ranges::count(result, axis) > 0) fail("axis {} is listed twice", axis);
    result.push_back(axis);
  }
  return result;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int64_t count_between(const Shape& shape, int first, int end) {
  return element_count({shape.begin() + first, shape.begin() + end});
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value integer(int64_t value, DType dtype) { return constant(Tensor::from_ints({}, {value}).converted(dtype)); }

Value int_list(const Ints& values) { return constant(Tensor::from_ints({std::ssize(values)}, values)); }

Value float_list(const std::vector<float>& values) {
  return constant(Tensor::from_floats({std::ssize(values)}, values));
}

Value iota(int64_t count) {
  Tensor values({DType::i64, {in_range(count, 0, kMaxTableElements, "the length of a table")}});
  std::iota(values.values<int64_t>().begin(), values.values<int64_t>().end(), 0);
  return constant(values);
}

Value unsqueeze(const Value& x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalise_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value squeeze(const Value& x, int axis) { return split_axis(x, axis, {}); }

Value move_axis(const Value& x, int from, int to) {
  std::vector<int> permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + normalise_axis(from, x.rank()));
  permutation.insert(permutation.begin() + normalise_axis(to, x.rank()), from);
  return transpose(x, permutation);
}

Value merge_axes(const Value& x, int first, int end) {
  Shape shape(x.shape().begin(), x.shape().begin() + first);
  shape.push_back(count_between(x.shape(), first, end));
  return reshape(x, joined(shape, {x.shape().begin() + end, x.shape().end()}));
}

Value split_axis(const Value& x, int axis, const Shape& parts) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + normalise_axis(axis, x.rank())), parts.begin(), parts.end());
  return reshape(x, shape);
}

Value along(const Value& list, int axis, int rank) {
  Shape shape(rank, 1);
  shape[normalise_axis(axis, rank)] = list.type().count();
  return reshape(list, shape);
}

Value gather(const Value& x, int axis, const Value& indices) {
  if (is_float(indices.dtype())) fail("the indices are {}, where integers are needed", to_string(indices.type()));
  return make_node(Gather{axis}, {x, cast(indices, DType::i64)});
}

Value take(const Value& x, int axis, const Ints& positions) {
  for (const int64_t position : positions) in_range(position, 0, x.shape()[axis] - 1, "an index");
  const int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (std::ranges::adjacent_find(positions, is_uneven) != positions.end()) {
    return gather(x, axis, along(int_list(positions), axis, x.rank()));
  }
  if (step != 0) return slice(x, axis, positions.empty() ? 0 : positions[0], std::ssize(positions), step);
  Shape shape = x.shape();
  shape[axis] = std::ssize(positions);
  return broadcast(slice(x, axis, positions[0], 1), shape);
}

Value pad_axis(const Value& x, int axis, int64_t before, int64_t after, const Value& fill) {
  const auto border = [&](int64_t length) {
    Shape shape = x.shape();
    shape[axis] = std::max<int64_t>(length, 0);
    return broadcast(fill, shape);
  };
  for (const int64_t amount : {before, after}) in_range(amount, -kMaxElements, kMaxElements, "the padding");
  const Value padded = before > 0 || after > 0 ? concat({border(before), x, border(after)}, axis) : x;
  return slice(padded, axis, std::max<int64_t>(-before, 0), x.shape()[axis] + before + after);
}

Value reduce_axes(Reduce::Kind kind, const Value& x, std::vector<int> axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  // The axes are brought together where the first one is, which moves nothing if they are adjacent.
  const int first = axes[0];
  std::vector<int> order = axis_range(0, x.rank());
  std::stable_partition(order.begin() + first, order.end(), [&](int axis) { return std::ranges::count(axes, axis); });
  const Value lanes = merge_axes(transpose(x, order), first, first + axes.size());
  return reshape(is_float(x.dtype()) ? reduce(kind, lanes, first) : reduce_integers(kind, lanes, first), shape);
}

Value log_softmax(const Value& x, int64_t axis) {
  const Value shifted = x - reduce(Reduce::Kind::max, x, axis);
  return shifted - unary(ScalarOp::log, reduce(Reduce::Kind::sum, unary(ScalarOp::exp, shifted), axis));
}

Value matrix_product(const Value& a, const Value& b) {
  if (b.rank() == 1) {
    const Value column = matrix_product(a, unsqueeze(b, 1));
    return squeeze(column, column.rank() - 1);
  }
  if (a.rank() == 1) {
    const Value row = matrix_product(unsqueeze(a, 0), b);
    return squeeze(row, row.rank() - 2);
  }
  if (is_float(a.dtype()) || a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.shape()[b.rank() - 2]) {
    return matmul(a, b);
  }
  const Value terms = unsqueeze(a, a.rank()) * unsqueeze(b, b.rank() - 2);  // [..., M, K, N]
  return squeeze(reduce_axes(Reduce::Kind::sum, terms, {terms.rank() - 2}), terms.rank() - 2);
}

}  // namespace anyfer
