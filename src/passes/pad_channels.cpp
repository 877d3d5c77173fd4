// The fast kernels need whole vectors of channels. So a convolution with an odd number of outputs gets filters of
// zeros, and the graph sees a selection of its result. That selection, and any odd slice, join or shuffle of channels,
// sinks through whatever treats each channel alone, until the next convolution reads whole vectors with weights of zero
// for the spare channels. Those must therefore stay finite.

#include <algorithm>
#include <map>
#include <set>

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/origins.hpp"
#include "passes/padded_channels.hpp"
#include "passes/rewrite.hpp"
#include "passes/storage_types.hpp"

namespace anyfer {
namespace {

int64_t channels_of(const Value& x) { return x.shape()[1]; }

Value with_zeros(const Value& x) {
  Shape missing = x.shape();
  missing[1] = round_up(missing[1], kVectorChannels) - missing[1];
  return concat({x, broadcast(scalar(0), missing)}, 1);
}

/// A layout for a convolution's outputs, whose `whole` only gives the number of channels.
Padded layout_of(std::vector<int64_t> places) {
  return {broadcast(scalar(0), {1, round_up(places.back() + 1, kVectorChannels)}), std::move(places)};
}

/// The convolution with its filters at those places.
Conv with_outputs_at(Conv conv, const Padded& layout) {
  if (conv.is_depthwise()) conv.groups = channels_of(layout.whole);
  conv.weights = layout.spread(conv.weights, 0);
  conv.bias = layout.spread(conv.bias, 0);
  if (conv.integer) conv.integer->weight_scales = layout.spread(conv.integer->weight_scales, 0);
  return conv;
}

/// An image's channels at the places that another's have, if they are there already or it is a convolution that can put
/// them there.
Value padded_like(const Value& x, const Padded& like, const Uses& uses) {
  const std::optional<Padded> own = find_padded(x);
  if (own && own->places == like.places && channels_of(own->whole) == channels_of(like.whole)) return own->whole;
  const auto* conv = x.as<Conv>();
  if (!conv || conv->groups != 1 || conv->residual != Residual::none || !uses.is_sole(x)) return {};
  return in_place_of(x, make_node(with_outputs_at(*conv, like), x->inputs));
}

// conv(x) -> conv(x with spare channels). Where an image has none at hand, it gets zeros, which costs a step.
Value read_whole_vectors(const Value& value, const Uses&) {
  constexpr double kWorthAStep = 1 << 21;  // Multiply-adds.
  const auto* op = value.as<Conv>();
  if (!op || op->groups != 1) return {};
  const int64_t inputs = op->input_channels();
  std::optional<Padded> padded = find_padded(value->inputs[0]);
  if (!padded && !fills_vectors(inputs) && !op->has_thin_input() && !op->integer &&
      1.0 * value.type().count() * inputs * op->y.size * op->x.size >= kWorthAStep) {
    padded = Padded::first_of(with_zeros(value->inputs[0]), inputs);
  }
  if (!padded) return {};
  Conv conv = *op;
  conv.weights = padded->spread(op->weights, 1);
  std::vector<Value> operands = value->inputs;
  operands[0] = padded->whole;
  return in_place_of(value, make_node(conv, operands));
}

// conv(x) -> some channels of a conv(x) with more filters. They lie as those of a depthwise input or a residual do.
Value write_whole_vectors(const Value& value, const Uses& uses) {
  const auto* op = value.as<Conv>();
  if (!op || (uses.is_exported && !is_dense_prediction(value)) || (op->groups != 1 && !op->is_depthwise())) return {};
  // Padding would cost a second copy of a classifier's weights, which take it longer to read than its results to write.
  if (uses.is_exported && op->weights.count() > value.type().count()) return {};
  std::vector<Value> operands = value->inputs;
  std::optional<Padded> layout;
  for (Value& operand : std::span(operands).subspan(op->is_depthwise() ? 0 : 1)) {
    operand = layout ? padded_like(operand, *layout, uses) : (layout = find_padded(operand)) ? layout->whole : Value();
    if (!operand) return {};
  }
  if (!layout && fills_vectors(op->output_channels())) return {};
  if (!layout) layout = layout_of(Padded::first_of({}, op->output_channels()).places);
  return in_place_of(value, layout->select(make_node(with_outputs_at(*op, *layout), operands)));
}

// f(some channels of x) -> those channels of f(x)
Value sink_selection(const Value& value, const Uses& uses) {
  if (uses.is_exported || value.as<Reshape>() || !is_channelwise(value) || channels_of(value) == 1) return {};
  const auto axis_in = [&](const Value& operand) {
    const int axis = value.as<Pointwise>() ? 1 - (value.rank() - operand.rank()) : 1;
    return axis < 0 || operand.shape()[axis] == 1 ? -1 : axis;
  };
  const auto is_image = [&](const Value& operand) { return !operand.constant() && axis_in(operand) == 1; };
  std::vector<Value> operands = value->inputs;
  std::optional<Padded> layout;
  const auto leader =
      std::ranges::find_if(operands, [&](const Value& x) { return is_image(x) && (layout = find_padded(x)); });
  // What a detector does to the joined outputs of its head is better done to each.
  if (!layout || (layout->is_joined && value.as<Pointwise>() && std::ranges::count_if(operands, is_image) == 1))
    return {};
  for (Value& operand : operands) {
    if (axis_in(operand) < 0) continue;
    operand = &operand == &*leader ? layout->whole
              : operand.constant() ? constant(layout->spread(*operand.constant(), axis_in(operand)))
              : is_image(operand)  ? padded_like(operand, *layout, uses)
                                   : Value();
    if (!operand) return {};
  }
  Shape shape = value.shape();
  shape[1] = channels_of(layout->whole);
  return in_place_of(
      value, layout->select(value.as<Broadcast>() ? broadcast(operands[0], shape) : make_node(value->op, operands)));
}

/// For each convolution, the odd channels at which slices of it start that are added to other images, as in Res2Net.
std::map<const Node*, std::set<int64_t>> find_cuts(const Graph& graph) {
  std::map<const Node*, std::set<int64_t>> cuts;
  for (const Value& value : sorted_values(graph)) {
    if (!adds_variables(value)) continue;
    for (const Value& term : value->inputs) {
      const auto* part = term.as<Slice>();
      if (part && part->axis == 1 && part->step == 1 && part->length >= kVectorChannels &&
          !fills_vectors(part->start) && term->inputs[0].as<Conv>())
        cuts[term->inputs[0].node()].insert(part->start);
    }
  }
  return cuts;
}

/// Has a vector start at each cut.
Value with_aligned_cuts(const Value& value, const std::set<int64_t>& cuts) {
  const Conv& op = *value.as<Conv>();
  if (op.groups != 1 || op.residual != Residual::none) return {};
  std::vector<int64_t> places;
  for (int64_t channel = 0, place = 0; channel < op.output_channels(); ++channel) {
    if (cuts.contains(channel)) place = round_up(place, kVectorChannels);
    places.push_back(place++);
  }
  const Padded layout = layout_of(std::move(places));
  return layout.select(make_node(with_outputs_at(op, layout), value->inputs));
}

}  // namespace

Graph pad_channels(Graph graph) {
  auto cuts = find_cuts(graph);
  const Rule align_cuts = [&](const Value& value, const Uses& uses) {
    const auto entry = cuts.extract(uses.original);
    return entry && !uses.is_exported ? with_aligned_cuts(value, entry.mapped()) : Value();
  };
  return rewrite(std::move(graph), {read_whole_vectors, align_cuts, write_whole_vectors, sink_selection});
}

}  // namespace anyfer
