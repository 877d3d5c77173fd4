// Two sweeps. Backwards, each reader says where it would like its input to be: in an output, in its part of a Concat,
// or channels-last. Forwards, each producer writes there if it can, and a reader that finds its input elsewhere copies.

#include "passes/layout.hpp"

#include <map>
#include <ranges>

#include "passes/natural_views.hpp"
#include "passes/storage_types.hpp"

namespace anyfer {
namespace {

/// Where a value is, and the steps that put it there.
struct Placed {
  Operand operand;
  SmallVector<int, 4> writers;

  void set_writers_from(std::span<const Placed> sources) {
    for (const Placed& source : sources) writers.insert(writers.end(), source.writers.begin(), source.writers.end());
    std::ranges::sort(writers);
    writers.erase(std::ranges::unique(writers).begin(), writers.end());
  }
};

Operand with_view(Operand operand, View view) {
  operand.view = std::move(view);
  return operand;
}

/// The shape that an input has once the primitive's implicit broadcasting is done.
Shape broadcast_input_shape(const Value& value, size_t index) {
  const Shape& shape = value->inputs[index].shape();
  if (const auto* gather = value.as<Gather>()) {
    return index == 0 ? gather->data_shape(shape, value.shape()) : value.shape();
  }
  if (value.as<Attention>() && index == 3) return Attention::scores_shape(value->inputs[1].shape(), value.shape());
  if (value.as<MatMul>() || value.as<Attention>()) return MatMul::operand_shape(shape, value.shape());
  return value.as<Pointwise>() ? value.shape() : shape;
}

constexpr int64_t kManyElements = 1 << 16;  ///< Enough to repay a step that makes another faster.

/// Whether elements that lie side by side in `to` are apart in `from`.
bool is_turned(const View& from, const View& to) {
  for (size_t axis = 0; axis < to.shape.size(); ++axis) {
    if (from.shape[axis] > 1 && to.strides[axis] == 1 && from.strides[axis] > 1) return true;
  }
  return false;
}

View without_repeats(View view) {
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

class Layout {
 public:
  Layout(const Graph& graph, Precision precision)
      : precision_(precision),
        values_(sorted_values(graph)),
        types_(choose_storage_types(graph, values_, precision)),
        natural_(find_natural_views(values_)),
        wishes_(values_.size()),
        placed_(values_.size()) {
    const auto computes = [](const Value& value) { return !value->inputs.empty() && !is_view(value->op); };
    schedule_.steps.reserve(std::ranges::count_if(values_, computes) * 5 / 4 + graph.outputs.size());  // With copies.
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const Value& input = graph.inputs[i].value;
      placed_[input.node()] = {add_dense(Storage::Kind::input, i, input.type())};
    }
    std::vector<Operand> outputs;
    for (const NamedValue& output : graph.outputs) {
      outputs.push_back(add_dense(Storage::Kind::output, outputs.size(), output.value.type()));
      wish(output.value, outputs.back());
    }
    for (const Value& value : std::views::reverse(values_)) wish_for_inputs(value);
    for (const Value& value : values_) place(value);
    for (size_t i = 0; i < outputs.size(); ++i) move_to(graph.outputs[i].value, outputs[i]);
  }

  Schedule take() { return std::move(schedule_); }

 private:
  Operand add_dense(Storage::Kind kind, size_t index, const TensorType& type) {
    schedule_.storages.push_back({kind, type.bytes(), static_cast<int>(index)});
    return {type.dtype, View::row_major(type.shape), static_cast<int>(schedule_.storages.size()) - 1};
  }

  Operand add_temporary(DType dtype, const View& dense) {
    return with_view(add_dense(Storage::Kind::arena, 0, {dtype, dense.shape}), dense);
  }

  Precision precision_of(const Value& value) const { return value->origin.keeps_f32 ? Precision::f32 : precision_; }

  /// A copy between equal types, which a cast becomes when both of its sides are stored alike.
  bool is_alias(const Value& value) const {
    const auto* pointwise = value.as<Pointwise>();
    return pointwise && pointwise->is_copy() && types_.at(value.node()) == types_.at(value->inputs[0].node());
  }

  /// A large elementwise step in f16 with more inputs than any kernel transposes quickly. Copies around it cost less.
  bool combines_many(const Value& value) const {
    return value.as<Pointwise>() && value->inputs.size() > 2 && types_.at(value.node()) == DType::f16 &&
           value.type().count() >= kManyElements;
  }

  /// Asks for a value to be at `target`, and passes that on through the views before it. The first wish stands.
  void wish(Value value, Operand target) {
    if (types_.at(value.node()) != target.dtype) return;
    while (true) {
      if ((value.as<Conv>() || value.as<Pool>()) && !is_channels_last(target.view)) return;
      // A transposing copy is faster than a normalisation that scatters its results.
      if (const auto* op = value.as<Normalise>();
          op && !target.view.is_contiguous_along(op->axis) && natural_.at(value.node()).is_contiguous_along(op->axis))
        return;
      if (combines_many(value) && is_turned(natural_.at(value.node()), target.view)) return;
      if (wishes_.contains(value.node())) return;
      wishes_[value.node()] = target;
      std::optional<View> before;
      if (const auto* turn = value.as<Transpose>()) before = turn->inverse().view(target.view);
      if (value.as<Reshape>() || is_alias(value)) before = target.view.reshaped(value->inputs[0].shape());
      if (!before) return;
      target.view = *before;
      value = value->inputs[0];
    }
  }

  /// Where a node that computes its value writes it.
  const Operand& destination(const Value& value) {
    if (!wishes_.contains(value.node())) {
      wishes_[value.node()] = add_temporary(types_.at(value.node()), natural_.at(value.node()));
    }
    return wishes_.at(value.node());
  }

  std::vector<Operand> part_destinations(const Value& joined) {
    const int axis = joined.as<Concat>()->axis;
    const Operand whole = destination(joined);
    std::vector<Operand> parts;
    int64_t start = 0;
    for (const Value& part : joined->inputs) {
      parts.push_back(with_view(whole, whole.view.sliced(axis, start, part.shape()[axis])));
      start += part.shape()[axis];
    }
    return parts;
  }

  void wish_for_inputs(const Value& value) {
    if (value.as<Reshape>() && !view_through(value->op, natural_.at(value->inputs[0].node())) &&
        !wishes_.contains(value.node())) {
      wish(value, add_temporary(types_.at(value.node()), natural_.at(value.node())));
    }
    const std::vector<Operand> parts = value.as<Concat>() ? part_destinations(value) : std::vector<Operand>();
    for (size_t i = 0; i < value->inputs.size(); ++i) {
      const Value& input = value->inputs[i];
      if (value.as<Concat>()) {
        wish(input, parts[i]);
      } else if (needs_channels_last(value, i) && !is_channels_last(natural_.at(input.node()))) {
        wish(input, add_temporary(types_.at(input.node()), channels_last(input.shape())));
      }
    }
  }

  Placed add_step(const Primitive& op, const std::vector<Placed>& inputs, const Operand& output, const Value& origin) {
    Step& step =
        schedule_.steps.emplace_back(op, std::vector<Operand>(), output, precision_of(origin), origin->layer.text());
    step.inputs.reserve(inputs.size());
    for (const Placed& input : inputs) step.inputs.push_back(input.operand);
    Placed read;
    read.set_writers_from(inputs);
    schedule_.after.emplace_back(read.writers.begin(), read.writers.end());
    return {output, {static_cast<int>(schedule_.steps.size()) - 1}};
  }

  Placed add_copy(const Placed& source, const Operand& target, const Value& origin) {
    return add_step(Pointwise{{{ScalarOp::cast, source.operand.dtype, target.dtype}}}, {source}, target, origin);
  }

  /// Copies the value to `target`, unless it is there already.
  Placed move_to(const Value& value, const Operand& target) {
    Placed source = located(value);
    const bool is_there = source.operand.storage == target.storage && source.operand.view == target.view;
    if (is_there || value.type().count() == 0) return source;
    return add_copy(source, target, value);
  }

  /// Constants get a storage only when something reads them.
  const Placed& located(const Value& value) {
    if (value.constant() && !placed_.contains(value.node())) {
      placed_[value.node()] = {add_dense(Storage::Kind::constant, schedule_.constants.size(), value.type())};
      schedule_.constants.push_back(*value.constant());
    }
    return placed_.at(value.node());
  }

  /// The value channels-last, and in the type that the fast kernels read. Its readers share one copy.
  Placed as_image(const Value& value, const Value& reader) {
    const Placed& source = located(value);
    const bool narrows = reader.as<Conv>() && precision_of(reader) == Precision::f16 && is_float(source.operand.dtype);
    const DType dtype = narrows ? DType::f16 : source.operand.dtype;
    if (is_channels_last(source.operand.view) && dtype == source.operand.dtype) return source;
    const std::pair key{value.node(), dtype};
    if (!images_.contains(key)) {
      const Storage& storage = schedule_.storages[source.operand.storage];
      const bool is_constant =
          storage.kind == Storage::Kind::constant && !is_beyond_half(schedule_.constants[storage.index]);
      images_[key] = is_constant ? constant_image(schedule_.constants[storage.index], source.operand.view, dtype)
                                 : move_to(value, add_temporary(dtype, channels_last(value.shape())));
    }
    return images_.at(key);
  }

  /// The view `shown` of a constant, channels-last and in that type. It holds once what that view repeats in space or
  /// for each image.
  Placed constant_image(const Tensor& whole, const View& shown, DType dtype) {
    View view = without_repeats(shown);
    view.shape[1] = shown.shape[1];
    const Tensor pixels = read_view(whole, view.transposed({0, 2, 3, 1})).converted(dtype);
    const Operand dense = add_dense(Storage::Kind::constant, schedule_.constants.size(), pixels.type());
    schedule_.constants.push_back(pixels);
    return {with_view(dense, channels_last(view.shape).broadcast_to(shown.shape))};
  }

  /// An input of a large elementwise step, in the order of the output if it is cheap to copy, as a gate for each
  /// channel is, or if there are many.
  Placed as_elementwise_input(const Value& input, const Value& reader) {
    constexpr int64_t kFewestRepeats = 16;
    if (reader.type().count() < kManyElements || input.constant()) return located(input);
    Placed once = located(input);
    const View& view = once.operand.view = without_repeats(once.operand.view.broadcast_to(reader.shape()));
    const View output = destination(reader).view;
    const bool is_repeated = reader.type().count() >= kFewestRepeats * element_count(view.shape);
    if (!is_turned(view, output) || !(is_repeated || combines_many(reader))) return located(input);
    const View dense = View::dense(view.shape, output.axis_order());
    const std::pair key{input.node(), dense.strides};
    if (!turned_.contains(key)) turned_[key] = add_copy(once, add_temporary(once.operand.dtype, dense), input);
    return turned_.at(key);
  }

  Placed place_view(const Value& value) {
    const Value& input = value->inputs[0];
    const Placed& source = located(input);
    if (const std::optional<View> view = view_through(value->op, source.operand.view)) {
      return {with_view(source.operand, *view), source.writers};
    }
    // Two reshapes of one value share a copy.
    if (const Placed* copied = copies_.find(input.node())) {
      if (const std::optional<View> view = view_through(value->op, copied->operand.view))
        return {with_view(copied->operand, *view), copied->writers};
    }
    const Operand* wished = wishes_.find(value.node());
    const Operand target =
        wished && wished->view.reshaped(input.shape())
            ? *wished
            : add_temporary(source.operand.dtype, view_for_copied_reshape(source.operand.view, value.shape()));
    const Placed& copy = copies_[input.node()] =
        move_to(input, with_view(target, target.view.reshaped(input.shape()).value()));
    return {target, copy.writers};
  }

  Placed place_concat(const Value& value) {
    const std::vector<Operand> parts = part_destinations(value);
    std::vector<Placed> placed(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) placed[i] = move_to(value->inputs[i], parts[i]);
    Placed whole{destination(value)};
    whole.set_writers_from(placed);
    return whole;
  }

  Placed place_step(const Value& value) {
    std::vector<Placed> inputs;
    inputs.reserve(value->inputs.size());
    for (size_t i = 0; i < value->inputs.size(); ++i) {
      const Value& input = value->inputs[i];
      inputs.push_back(needs_channels_last(value, i) ? as_image(input, value)
                       : value.as<Pointwise>()       ? as_elementwise_input(input, value)
                                                     : located(input));
      View& view = inputs.back().operand.view;
      view = view.broadcast_to(broadcast_input_shape(value, i));
    }
    Placed placed = add_step(value->op, inputs, destination(value), value);
    std::vector<std::string>& layers = schedule_.steps.back().fused_layers;
    layers.reserve(value->layers().size());
    std::ranges::transform(value->layers(), std::back_inserter(layers), &LayerName::text);
    return placed;
  }

  void place(const Value& value) {
    if (value->inputs.empty()) return;
    placed_[value.node()] = is_alias(value)      ? located(value->inputs[0])
                            : is_view(value->op) ? place_view(value)
                            : value.as<Concat>() ? place_concat(value)
                                                 : place_step(value);
  }

  Precision precision_;
  std::vector<Value> values_;
  NodeMap<DType> types_;
  NodeMap<View> natural_;
  NodeMap<Operand> wishes_;
  NodeMap<Placed> placed_;
  NodeMap<Placed> copies_{16};  // Of the inputs of reshapes that strides cannot express.
  std::map<std::pair<const Node*, DType>, Placed> images_;
  std::map<std::pair<const Node*, Strides>, Placed> turned_;
  Schedule schedule_;
};

}  // namespace

Schedule lay_out(const Graph& graph, Precision precision) { return Layout(graph, precision).take(); }

}  // namespace anyfer
