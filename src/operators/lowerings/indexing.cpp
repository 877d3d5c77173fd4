#include <numeric>

#include "operators/compose.hpp"
#include "operators/sliding.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

/// Input `index` as i64.
Value read_indices(Call& call, size_t index) {
  const Value indices = call.input(index);
  if (is_float(indices.dtype())) fail("the indices are {}, where integers are needed", to_string(indices.type()));
  return cast(indices, DType::i64);
}

/// Counts negative indices from the end. Fails on a constant one that is outside the axis.
Value from_front(const Value& indices, int64_t length) {
  if (!indices.constant()) return select(less(indices, integer(0)), indices + integer(length), indices);
  Tensor positions(indices.type());
  std::ranges::transform(
      indices.constant()->values<int64_t>(), positions.values<int64_t>().begin(),
      [&](int64_t index) { return in_range(index, -length, length - 1, "an index") < 0 ? index + length : index; });
  return constant(positions);
}

Results gather_slices(Call& call) {
  const Value x = call.input(0), indices = read_indices(call, 1);
  const int axis = normalise_axis(call.integer("axis", 0), x.rank());
  const Value picked = indices.constant() ? take(x, axis, from_front(indices, x.shape()[axis]).constant()->to_ints())
                                          : gather(x, axis, along(indices, axis, x.rank()));
  return split_axis(picked, axis, indices.shape());
}

void check_same_rank(const Value& x, const Value& indices) {
  if (indices.rank() == x.rank()) return;
  fail("the indices {} do not have the rank of the data {}", to_string(indices.type()), to_string(x.type()));
}

Results gather_elements(Call& call) {
  Value x = call.input(0);
  const Value indices = read_indices(call, 1);
  const int axis = normalise_axis(call.integer("axis", 0), x.rank());
  check_same_rank(x, indices);
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = slice(x, other, 0, indices.shape()[other]);
  }
  return gather(x, axis, indices);
}

/// The data and the coordinates of a GatherND or a ScatterND, with the axes that are indexed merged into one.
struct Rows {
  Value data;     ///< [batch, rows, elements]
  Value indices;  ///< [batch, count, 1]
  Shape picked;   ///< Of the rows that are indexed, as the network sees them.
};

Rows read_rows(Call& call, int64_t batch_axes) {
  const Value x = call.input(0), coordinates = read_indices(call, 1);
  const Shape& shape = x.shape();
  const int last = coordinates.rank() - 1, first = in_range(batch_axes, 0, std::min(last, x.rank()), "batch_dims");
  const int end = first + in_range(coordinates.shape()[last], 1, x.rank() - first, "the length of a coordinate");
  Value flat;
  for (int axis = first; axis < end; ++axis) {
    const Value index = from_front(slice(coordinates, last, axis - first, 1), shape[axis]);
    flat = flat ? flat * integer(shape[axis]) + index : index;
  }
  const Shape rows{count_between(shape, 0, first), count_between(shape, first, end),
                   count_between(shape, end, x.rank())};
  return {reshape(x, rows),
          reshape(flat, {count_between(flat.shape(), 0, first), count_between(flat.shape(), first, last), 1}),
          joined({flat.shape().begin(), flat.shape().end() - 1}, {shape.begin() + end, shape.end()})};
}

Results gather_rows(Call& call) {
  const Rows rows = read_rows(call, call.integer("batch_dims", 0));
  return reshape(gather(rows.data, 1, rows.indices), rows.picked);
}

ScalarOp read_reduction(Call& call) {
  const std::string_view name = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return ScalarOp::cast;
  return name == "add" ? ScalarOp::add : name == "mul" ? ScalarOp::mul : name == "max" ? ScalarOp::max : ScalarOp::min;
}

/// The Scatter primitive, on the corner of `x` that the updates cover. The indices broadcast to the updates.
Value scatter(const Scatter& op, const Value& x, const Value& indices, const Value& updates) {
  if (updates.type().count() == 0) return x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t covered = updates.shape()[axis], length = x.shape()[axis];
    if (axis == op.axis || covered == length) continue;
    const Value corner = scatter(op, slice(x, axis, 0, covered), indices, updates);
    return concat({corner, slice(x, axis, covered, length - covered)}, axis);
  }
  return make_node(op, {x, broadcast(indices, updates.shape()), updates});
}

Results scatter_elements(Call& call) {
  const Value x = call.input(0), indices = read_indices(call, 1), updates = call.input(2);
  check_same_rank(x, indices);
  const Scatter op{normalise_axis(call.integer("axis", 0), x.rank()), read_reduction(call)};
  return scatter(op, x, indices, reshape(updates, indices.shape()));
}

Results scatter_rows(Call& call) {
  const Rows rows = read_rows(call, 0);
  const Value given = call.input(2);
  if (given.shape() != rows.picked) {
    fail("the updates are {}, where {} is needed", to_string(given.type()), to_string(rows.picked));
  }
  const Value updates = reshape(given, {1, rows.indices.shape()[1], rows.data.shape()[2]});
  const Scatter op{1, read_reduction(call)};
  const int64_t length = rows.data.shape()[1];
  if (op.combine != ScalarOp::cast || !rows.indices.constant() || length > kMaxTableElements) {
    return reshape(scatter(op, rows.data, rows.indices, updates), call.input(0).shape());
  }
  // Exporters write an assignment to a slice this way. As a gather, all of its elements move at once.
  Ints sources(length);
  std::iota(sources.begin(), sources.end(), 0);
  int64_t update = length;
  for (const int64_t row : rows.indices.constant()->values<int64_t>()) sources[row] = update++;
  return reshape(take(concat({rows.data, updates}, 1), 1, sources), call.input(0).shape());
}

Results one_hot(Call& call) {
  const int64_t depth = call.known_int(1);
  const int axis = normalise_axis(call.integer("axis", -1), call.input(0).rank() + 1);
  const Value given = unsqueeze(cast(call.input(0), DType::i64), axis), values = reshape(call.input(2), {2});
  const Value index = select(less(given, integer(0)), given + integer(depth), given);
  return select(equal(index, along(iota(depth), axis, index.rank())), slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

Results compress(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : merge_axes(call.input(0), 0, call.input(0).rank());
  const Ints condition = call.known_ints(1);
  Ints kept;
  for (size_t i = 0; i < condition.size(); ++i) {
    if (condition[i] != 0) kept.push_back(i);
  }
  return take(x, normalise_axis(call.integer("axis", 0), x.rank()), kept);
}

Results reverse_sequence(Call& call) {
  const Value x = call.input(0);
  const std::vector<int> axes = normalise_axes({call.integer("batch_axis", 1), call.integer("time_axis", 0)}, x.rank());
  const Value lengths = along(read_indices(call, 1), axes[0], x.rank());
  const Value times = along(iota(x.shape()[axes[1]]), axes[1], x.rank());
  return gather(x, axes[1], select(less(times, lengths), lengths - integer(1) - times, times));
}

Results max_unpool(Call& call) {
  const Value x = call.input(0);
  const Windows windows = read_explicit_windows(call, call.attribute<Ints>("kernel_shape"));
  if (windows.size() + 2 != x.rank()) fail("kernel_shape does not suit the input {}", to_string(x.type()));
  Shape shape = x.shape();
  for (size_t i = 0; i < windows.size(); ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * windows[i].stride + windows[i].size - windows[i].pad_begin - windows[i].pad_end;
  }
  if (call.optional_input(2) && call.known_ints(2) != shape) {
    const Shape given = call.known_ints(2);
    // The tests of version 22 count the indices in the smallest output. ONNX Runtime and PyTorch use the given one.
    if (call.version() >= 22)
      fail("an output_shape other than {} is not supported; export with operator set 21", to_string(shape));
    if (given.size() != shape.size() || given[0] != shape[0] || given[1] != shape[1] || element_count(given) == 0) {
      fail("the output_shape {} does not suit the input {}", to_string(given), to_string(x.type()));
    }
    shape = given;
  }
  // Each plane is a lane of its own, so that planes are filled in parallel.
  const int64_t planes = count_between(shape, 0, 2), area = count_between(shape, 2, x.rank());
  const Shape lanes{planes, count_between(x.shape(), 2, x.rank())};
  const Value places = pointwise(ScalarOp::remainder, {reshape(read_indices(call, 1), lanes), integer(area)});
  return reshape(scatter({1}, broadcast(zero_like(x), {planes, area}), places, reshape(x, lanes)), shape);
}

/// Adds each element of the blocks to the pixel that `patches` would have read it from.
Results columns_to_image(Call& call) {
  const Value x = call.input(0);
  const Ints image = call.known_ints(1);
  const Windows windows = read_explicit_windows(call, call.known_ints(2));
  if (x.rank() != 3 || windows.size() != image.size()) {
    fail("{} and block_shape do not suit an image of {}", to_string(x.type()), to_string(image));
  }
  const int64_t area = element_count(image);
  const Value pixels = patches(reshape(iota(area), joined({1, 1}, image)), windows, integer(area));
  const int64_t batch = x.shape()[0], channels = x.shape()[1] / pixels.shape()[2];
  const Value blocks = reshape(x, {batch, channels, pixels.type().count()});
  const Value sums =
      scatter({2, ScalarOp::add}, broadcast(zero_like(x), {batch, channels, area}), along(pixels, 2, 3), blocks);
  return split_axis(sums, 2, image);
}

constexpr Operator kIndexingOperators[] = {
    {"Col2Im", columns_to_image, "The shapes are known."},
    {"Compress", compress, "The condition is known."},
    {"Gather", gather_slices},
    {"GatherElements", gather_elements},
    {"GatherND", gather_rows},
    {"MaxUnpool", max_unpool, "An `output_shape` is known, and from operator set 22 the smallest possible."},
    {"OneHot", one_hot, "The depth is known."},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_rows},
};

}  // namespace

const OperatorFamily kIndexing{"Gathers and scatters", kIndexingOperators};

}  // namespace anyfer
