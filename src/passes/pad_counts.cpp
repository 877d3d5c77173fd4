#include "passes/pad_counts.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "passes/padded_values.hpp"

namespace anyfer {
namespace {

/// The operation of an exact node on padded inputs. Each rule leaves the exact result at the start of every axis.
class PaddedOperation {
 public:
  PaddedOperation(PaddedValues& values, const Value& node) : values_(values), node_(node), inputs_(node->inputs) {}

  Value operator()(const auto&) const { return with_exact_inputs(); }
  Value with_exact_inputs() const {
    std::vector<Value> exact = inputs_;
    for (Value& input : exact) input = values_.fit(input, input.shape());
    return exact == inputs_ ? node_ : make_node(node_->op, std::move(exact));
  }

  Value operator()(const Pointwise& op) const { return make_node(op, alike(inputs_, node_.rank())); }
  Value operator()(const Quantise& op) const { return make_node(op, {first()}); }
  Value operator()(const Dequantise& op) const { return make_node(op, {first()}); }
  Value operator()(const Transpose& op) const { return make_node(op, {first()}); }
  Value operator()(const Normalise& op) const { return make_node(op, {first_exact_on({op.axis})}); }
  Value operator()(const Expectation& op) const { return make_node(op, {first_exact_on({op.axis})}); }
  Value operator()(const Interpolate& op) const { return make_node(op, {first_exact_on({op.axis, op.axis + 1})}); }
  Value operator()(const Pool& op) const { return make_node(op, {first_exact_on({2, 3})}); }
  Value operator()(const Softmax& op) const { return make_node(op, {masked(first(), 0, op.axis, -INFINITY)}); }

  Value operator()(const Broadcast& op) const {
    const Value x = first();
    Shape shape = op.shape;
    for (int axis = 0, own = x.rank() - node_.rank(); axis < node_.rank(); ++axis, ++own) {
      const bool is_repeated = own < 0 || inputs_[0].shape()[own] == 1;
      shape[axis] = is_repeated ? values_.room_for(shape[axis]) : x.shape()[own];
    }
    return broadcast(x, shape);
  }

  /// The shapes fall into runs of axes that hold the same elements. Only the outermost axis of a run can stay padded.
  Value operator()(const Reshape& op) const {
    const Shape &from = inputs_[0].shape(), stored = values_.shape_of(inputs_[0]);
    Shape before = from, after = op.shape;
    for (size_t i = 0, o = 0;;) {
      while (i < from.size() && from[i] == 1) ++i;
      while (o < after.size() && after[o] == 1) ++o;
      if (i == from.size()) break;
      const size_t outer_in = i++, outer_out = o++;
      int64_t inner_in = 1, inner_out = 1;
      while (from[outer_in] * inner_in != after[outer_out] * inner_out) {
        from[outer_in] * inner_in < after[outer_out]* inner_out ? inner_in *= from[i++] : inner_out *= after[o++];
      }
      const int64_t unit = std::lcm(inner_in, inner_out), count = stored[outer_in] * inner_in / unit * unit;
      before[outer_in] = count / inner_in;
      after[outer_out] = count / inner_out;
    }
    return reshape(values_.fit(inputs_[0], before), after);
  }

  Value operator()(const Slice& op) const {
    const Value x = first();
    const int64_t wanted = values_.room_for(op.length), stored = x.shape()[op.axis];
    const bool is_padded = stored > inputs_[0].shape()[op.axis];
    const bool reaches_end = op.start + op.length * op.step >= inputs_[0].shape()[op.axis];
    if (op.step < 0 ? !is_padded : !is_padded || op.start == 0) {
      const int64_t available = op.step < 0 ? op.length : ceil_div(stored - op.start, op.step);
      const bool follows_axis = is_padded && reaches_end && op.length > 1;
      return slice(x, op.axis, op.start, follows_axis ? available : std::min(wanted, available), op.step);
    }
    // Its start may follow the count, as that of the last element does.
    std::vector<int64_t> places(op.length);
    for (int64_t i = 0; i < op.length; ++i) places[i] = op.start + i * op.step;
    return take(x, op.axis, places, reaches_end || op.step < 0 ? values_.capacity(op.length) : wanted);
  }

  Value operator()(const Concat& op) const {
    const std::vector<Value> parts = alike(inputs_, node_.rank(), op.axis);
    Value joined = make_node(op, parts);
    if (joined.shape()[op.axis] == node_.shape()[op.axis]) return joined;
    std::vector<int64_t> places;
    for (int64_t part = 0, start = 0; part < std::ssize(parts); start += parts[part++].shape()[op.axis]) {
      for (int64_t i = 0; i < inputs_[part].shape()[op.axis]; ++i) places.push_back(start + i);
    }
    return take(joined, op.axis, places, values_.capacity(std::ssize(places)));
  }

  Value operator()(const Reduce& op) const {
    using enum Reduce::Kind;
    const int64_t length = inputs_[0].shape()[op.axis];
    const float neutral = op.kind == max || op.kind == argmax   ? -INFINITY
                          : op.kind == min || op.kind == argmin ? INFINITY
                          : op.kind == product                  ? 1.F
                                                                : 0.F;
    const Value x = masked(first(), 0, op.axis, neutral);
    if (op.kind != mean || x.shape()[op.axis] == length) return make_node(op, {x});
    return pointwise(ScalarOp::div,
                     {reduce(sum, x, op.axis), values_.table(Tensor::from_floats({}, {static_cast<float>(length)}))});
  }

  /// Equal values keep their order, so the padding comes last.
  Value operator()(const TopK& op) const {
    const Value x = masked(first(), 0, op.axis, -INFINITY);
    const int64_t stored = x.shape()[op.axis];
    const bool takes_all = op.count == inputs_[0].shape()[op.axis];
    return make_node(TopK{op.axis, takes_all ? stored : std::min(values_.room_for(op.count), stored)}, {x});
  }

  Value operator()(const Gather& op) const {
    std::vector<Value> operands = alike(inputs_, node_.rank(), op.axis);
    const int64_t length = inputs_[0].shape()[op.axis];
    if (operands[0].shape()[op.axis] == length) return make_node(op, operands);
    operands[1] = before_broadcast(operands[1], [&](const Value& indices) {
      const Value last = values_.table(Tensor::from_ints({}, {length - 1}));
      return pointwise(ScalarOp::min, {pointwise(ScalarOp::max, {from_start(indices, length), number(0)}), last});
    });
    return make_node(op, operands);
  }

  /// An index outside the axis is skipped, and one in its padding does no harm.
  Value operator()(const Scatter& op) const {
    Shape data = common_shape(inputs_, node_.rank(), op.axis), updates = data;
    data[op.axis] = values_.shape_of(inputs_[0])[op.axis];
    updates[op.axis] = common_shape({inputs_[1], inputs_[2]}, node_.rank())[op.axis];
    const int64_t length = node_.shape()[op.axis], count = inputs_[1].shape()[op.axis];
    const Value outside = number(data[op.axis]);
    const Value indices = before_broadcast(values_.fit(inputs_[1], updates), [&](Value own) {
      if (data[op.axis] > length) {
        own = from_start(own, length);
        own = pointwise(ScalarOp::select, {pointwise(ScalarOp::less, {own, number(0)}), outside, own});
      }
      if (updates[op.axis] == count) return own;
      return pointwise(ScalarOp::select, {values_.mask(count, updates, op.axis), own, outside});
    });
    return make_node(op, {values_.fit(inputs_[0], data), indices, values_.fit(inputs_[2], updates)});
  }

  /// Zeros after the exact pixels are what its own padding would read.
  Value operator()(const Conv& op) const {
    if (inputs_.size() > 1 || op.integer) return with_exact_inputs();
    Shape shape = values_.shape_of(inputs_[0]);
    shape[1] = inputs_[0].shape()[1];
    for (const int axis : {2, 3}) {
      if (node_.shape()[axis] == 1) shape[axis] = inputs_[0].shape()[axis];
    }
    const Value x = values_.fit(inputs_[0], shape);
    return make_node(op, {op.is_pixelwise() ? x : masked(masked(x, 0, 2, 0), 0, 3, 0)});
  }

  Value operator()(const MatMul& op) const {
    std::vector<Shape> shapes = common_leading_axes(inputs_, 2);
    int64_t &depth = shapes[0].back(), &other_depth = shapes[1].end()[-2];
    depth = other_depth = std::min(depth, other_depth);
    const auto operand = [&](int index, int from_end) {
      return masked(values_.fit(inputs_[index], shapes[index]), index, inputs_[index].rank() - from_end, 0);
    };
    return make_node(op, {operand(0, 1), operand(1, 2)});
  }

  Value operator()(const GridSample& op) const {
    const int queries = node_.rank() - 2;
    const int64_t stored = std::min(values_.shape_of(inputs_[0])[queries], values_.shape_of(inputs_[1])[queries]);
    std::vector<Value> operands = inputs_;
    for (size_t i = 0; i < operands.size(); ++i) {
      Shape shape = inputs_[i].shape();
      if (i < GridSample::kFirstImage) shape[queries] = stored;
      operands[i] = values_.fit(inputs_[i], shape);
    }
    return make_node(op, operands);
  }

 private:
  static Value number(int64_t value) { return constant(Tensor::from_ints({}, {value})); }

  /// Applies `change` to each index once, where they are repeated along some axes.
  static Value before_broadcast(const Value& indices, const std::function<Value(const Value&)>& change) {
    return broadcast(change(indices.as<Broadcast>() ? indices->inputs[0] : indices), indices.shape());
  }

  /// A negative index counts from the exact end.
  Value from_start(const Value& indices, int64_t length) const {
    const Value wrapped = indices + values_.table(Tensor::from_ints({}, {length}));
    return pointwise(ScalarOp::select, {pointwise(ScalarOp::less, {indices, number(0)}), wrapped, indices});
  }

  Value first() const { return values_.fit(inputs_[0], values_.shape_of(inputs_[0])); }

  Value first_exact_on(std::initializer_list<int> axes) const {
    Shape shape = values_.shape_of(inputs_[0]);
    for (const int axis : axes) shape[axis] = inputs_[0].shape()[axis];
    return values_.fit(inputs_[0], shape);
  }

  /// `x` stands for the input `index`, and gets `fill` in its padding along the axis.
  Value masked(const Value& x, int index, int axis, float fill) const {
    const int64_t length = inputs_[index].shape()[axis];
    if (x.shape()[axis] == length) return x;
    return pointwise(ScalarOp::select, {values_.mask(length, x.shape(), axis), x, scalar(fill)});
  }

  Value take(const Value& x, int axis, const std::vector<int64_t>& places, int64_t capacity) const {
    Shape exact(x.rank(), 1), padded = exact;
    exact[axis] = std::ssize(places);
    padded[axis] = capacity;
    return make_node(Gather{axis}, {x, values_.table(padded_to(Tensor::from_ints(exact, places), padded))});
  }

  /// For operands that broadcast together: the least that any of them stores on each axis, but for the one `apart`.
  /// Constants can take any length, so they decide only where nothing else does.
  Shape common_shape(const std::vector<Value>& operands, int rank, int apart = -1) const {
    Shape shape(rank, 1);
    for (const bool of_constants : {false, true}) {
      const Shape decided = shape;
      for (const Value& operand : operands) {
        if ((operand.constant() != nullptr) != of_constants) continue;
        const Shape stored = values_.shape_of(operand);
        for (int own = 0, axis = rank - operand.rank(); axis < rank; ++own, ++axis) {
          if (axis == apart || stored[own] == 1 || decided[axis] > 1) continue;
          shape[axis] = shape[axis] == 1 ? stored[own] : std::min(shape[axis], stored[own]);
        }
      }
    }
    return shape;
  }

  std::vector<Value> alike(const std::vector<Value>& operands, int rank, int apart = -1) const {
    const Shape common = common_shape(operands, rank, apart);
    std::vector<Value> fitted;
    for (const Value& operand : operands) {
      Shape shape = values_.shape_of(operand);
      for (int own = 0, axis = rank - operand.rank(); axis < rank; ++own, ++axis) {
        if (axis != apart && shape[own] > 1) shape[own] = common[axis];
      }
      fitted.push_back(values_.fit(operand, shape));
    }
    return fitted;
  }

  /// The stored shapes of two operands, made to agree on all but their last `kept` axes.
  std::vector<Shape> common_leading_axes(const std::vector<Value>& pair, int kept) const {
    std::vector<Shape> shapes{values_.shape_of(pair[0]), values_.shape_of(pair[1])};
    for (int from_end = kept + 1; from_end <= std::min(pair[0].rank(), pair[1].rank()); ++from_end) {
      int64_t &a = shapes[0].end()[-from_end], &b = shapes[1].end()[-from_end];
      if (a > 1 && b > 1) a = b = std::min(a, b);
    }
    return shapes;
  }

  PaddedValues& values_;
  const Value& node_;
  const std::vector<Value>& inputs_;
};

/// A rough time in nanoseconds of a processor core.
double work_of(const Graph& graph) {
  constexpr double kElement = 0.5, kProduct = 0.02;
  double work = 0;
  for (const Value& value : sorted_values(graph)) {
    if (value->inputs.empty() || is_view(value->op)) continue;
    const Conv* conv = value.as<Conv>();
    const int64_t products = conv                 ? conv->weights.count() / conv->output_channels()
                             : value.as<MatMul>() ? value->inputs[0].shape().back()
                                                  : 0;
    work += value.type().count() * (kElement + products * kProduct);
  }
  return work;
}

/// Padded only after the exact elements.
Value dense_output(PaddedValues& values, const Value& output) {
  constexpr int64_t kMostGathered = 1 << 16;
  const Shape &exact = output.shape(), stored = values.shape_of(output);
  Shape dense = exact;
  const auto outermost = std::ranges::find_if(exact, [](int64_t length) { return length > 1; }) - exact.begin();
  if (outermost < output.rank()) dense[outermost] = stored[outermost];
  const int64_t count = element_count(stored);
  if (dense == stored || count > kMostGathered || count == 0) return values.fit(output, dense);
  std::vector<int64_t> places;
  for_each_offset({exact, row_major_strides(stored)}, [&](int64_t offset) { places.push_back(offset); });
  places.resize(count);
  return make_node(Gather{0},
                   {reshape(values.fit(output, stored), {count}), values.table(Tensor::from_ints({count}, places))});
}

PaddedGraph pad_with(const Graph& exact, const CountPadding& padding, PaddedValues::Growth growth) {
  PaddedValues values(exact, padding, growth);
  for (const Value& value : sorted_values(exact)) {
    if (value->inputs.empty()) continue;
    const PaddedOperation operation(values, value);
    const bool reads_nothing = std::ranges::any_of(value->inputs, [](const Value& x) { return x.type().count() == 0; });
    const bool is_exact = reads_nothing || growth == PaddedValues::Growth::none;
    values.set(value, is_exact ? operation.with_exact_inputs() : std::visit(operation, value->op));
  }
  std::vector<NamedValue> outputs;
  for (const auto& [name, value] : exact.outputs) {
    const Value padded =
        padding.has_dense_outputs ? dense_output(values, value) : values.fit(value, values.shape_of(value));
    name_new_nodes(padded, name);
    outputs.push_back({name, padded});
  }
  return values.finish(std::move(outputs));
}

}  // namespace

PaddedGraph pad_counts(const Graph& exact, const CountPadding& padding) {
  using enum PaddedValues::Growth;
  try {
    PaddedGraph padded = pad_with(exact, padding, to_power_of_two);
    return work_of(padded.graph) - work_of(exact) <= padding.affordable_waste ? padded
                                                                              : pad_with(exact, padding, by_an_eighth);
  } catch (const Error&) {
    return pad_with(exact, padding, none);  // A padded tensor would have too many elements.
  }
}

}  // namespace anyfer
