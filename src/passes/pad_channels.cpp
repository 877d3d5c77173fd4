// The fast kernels need whole vectors of channels. So a convolution with an odd number of outputs
// gets filters of zeros, and the graph sees a slice of its result. That slice sinks through whatever treats each
// channel alone, until the next convolution reads the whole tensor with weights of zero for the spare channels. Those
// must therefore stay finite.

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/builder.hpp"
#include "passes/natural_views.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"
#include "passes/storage_types.hpp"

namespace anyfer {
namespace {

int64_t channels_of(const Value& x) { return x.shape()[1]; }
bool fills_vectors(int64_t channels) { return channels % kVectorChannels == 0; }

/// Whether it works on each channel of its first input alone, and keeps finite numbers finite.
bool is_channelwise(const Value& value) {
  using enum ScalarOp;
  if (value.rank() < 2 || value->inputs.empty()) return false;
  if (value.as<Pointwise>()) {
    return std::ranges::any_of(std::array{add, sub, mul, min, max, sigmoid, silu, gelu, hard_swish, tanh},
                               [&](ScalarOp op) { return is_op(value, op); });
  }
  const Shape& input = value->inputs[0].shape();
  if (input.size() < 2 || input[0] != value.shape()[0] || input[1] != value.shape()[1]) return false;
  if (const auto* op = value.as<Reduce>()) return op->kind == Reduce::Kind::mean || op->kind == Reduce::Kind::max;
  if (const auto* op = value.as<Interpolate>()) return op->axis > 1;
  return value.as<Pool>() || value.as<Reshape>() || (value.as<Broadcast>() && input.size() == value.shape().size());
}

/// Whether all its channels are a convolution's results, or what channelwise steps made of them.
bool has_finite_channels(Value value) {
  for (int depth = 0; depth < 64 && is_channelwise(value); ++depth)
    value = *std::ranges::max_element(value->inputs, {},
                                      [](const Value& input) { return input.constant() ? 0 : input.type().count(); });
  return value.as<Conv>() != nullptr;
}

/// An image in whole vectors, and the places of another's channels in it.
struct Padded {
  Value whole;
  std::vector<int64_t> places;

  static Padded from(Value whole, int64_t first, int64_t count) {
    Padded padded{std::move(whole), std::vector<int64_t>(count)};
    std::iota(padded.places.begin(), padded.places.end(), first);
    return padded;
  }
};

/// The vectors around a slice of channels, if they exist.
std::optional<Padded> around_slice(Value x) {
  const int64_t count = channels_of(x);
  int64_t first = 0;
  for (const Slice* part = nullptr; (part = x.as<Slice>()) && part->axis == 1 && part->step == 1; x = x->inputs[0])
    first += part->start;
  if (!fills_vectors(channels_of(x)) || (fills_vectors(first) && fills_vectors(count)) || !has_finite_channels(x))
    return std::nullopt;
  const int64_t start = first - first % kVectorChannels;
  return Padded::from(slice(x, 1, start, round_up(first + count, kVectorChannels) - start), first - start, count);
}

/// The image that `x` is the first channels of, with less than a vector more; or nothing.
Value with_spare_channels(const Value& x) {
  const std::optional<Padded> padded = x.rank() > 1 ? around_slice(x) : std::nullopt;
  return padded && padded->places[0] == 0 ? padded->whole : Value();
}

Value with_zeros(const Value& x, int axis) {
  Shape missing = x.shape();
  missing[axis] = round_up(missing[axis], kVectorChannels) - missing[axis];
  return missing[axis] == 0 ? x : concat({x, broadcast(scalar(0), missing)}, axis);
}

/// Where an image has no spare channels at hand, it gets zeros if `may_add_zeros`, which costs a step.
std::optional<Padded> in_whole_vectors(const Value& x, bool may_add_zeros) {
  if (std::optional<Padded> padded = around_slice(x)) return padded;
  const auto is_odd = [](const Value& part) { return !fills_vectors(channels_of(part)); };
  if (x.as<Concat>() && x.as<Concat>()->axis == 1 && std::ranges::any_of(x->inputs, is_odd)) {
    Padded joined;
    std::vector<Value> parts;
    int64_t start = 0;
    for (const Value& part : x->inputs) {
      const std::optional<Padded> padded = is_odd(part) ? around_slice(part) : Padded::from(part, 0, channels_of(part));
      if (!padded) break;
      for (const int64_t place : padded->places) joined.places.push_back(start + place);
      start += channels_of(parts.emplace_back(padded->whole));
    }
    if (parts.size() == x->inputs.size()) return Padded{concat(parts, 1), joined.places};
  }
  if (!may_add_zeros || !is_odd(x)) return std::nullopt;
  return Padded::from(with_zeros(x, 1), 0, channels_of(x));
}

/// Filters for so many input channels, which are zero but at the places of their own.
Tensor with_inputs_at(const Tensor& weights, const std::vector<int64_t>& places, int64_t inputs) {
  TensorType type = weights.type();
  type.shape[1] = inputs;
  return Tensor::deferred(type, "inputs at " + to_string(places), {weights}, [type, places](InputTensors sources) {
    Tensor spread(type);
    const int64_t taps = type.shape[2] * type.shape[3];
    const float* from = sources[0].values<float>().data();
    for (int64_t output = 0; output < type.shape[0]; ++output) {
      for (const int64_t place : places)
        std::copy_n(std::exchange(from, from + taps), taps,
                    &spread.values<float>()[(output * type.shape[1] + place) * taps]);
    }
    return spread;
  });
}

// conv(x) -> conv(x with spare channels)
Value read_whole_vectors(const Value& value, const Uses&) {
  constexpr double kWorthAStep = 1 << 21;  // Multiply-adds.
  const auto* op = value.as<Conv>();
  if (!op || op->groups != 1) return {};
  const int64_t taps = op->y.size * op->x.size;
  const bool is_large =
      !op->has_thin_input() && 1.0 * value.type().count() * op->input_channels() * taps >= kWorthAStep;
  const std::optional<Padded> padded = in_whole_vectors(value->inputs[0], is_large && !op->integer);
  if (!padded) return {};
  Conv conv = *op;
  conv.weights = with_inputs_at(op->weights, padded->places, channels_of(padded->whole));
  std::vector<Value> operands = value->inputs;
  operands[0] = padded->whole;
  return make_node(conv, operands);
}

// conv(x) -> the first channels of a conv(x) with more filters
Value write_whole_vectors(const Value& value, const Uses& uses) {
  const auto* op = value.as<Conv>();
  if (!op || fills_vectors(op->output_channels()) || (uses.is_exported && !is_dense_prediction(value)) ||
      (op->groups != 1 && !op->is_depthwise()))
    return {};
  // Padding would cost a second copy of a classifier's weights, which take it longer to read than its results to write.
  if (uses.is_exported && op->weights.count() > value.type().count()) return {};
  std::vector<Value> operands = value->inputs;
  for (Value& operand : std::span(operands).subspan(op->is_depthwise() ? 0 : 1)) {
    operand = with_spare_channels(operand);
    if (!operand) return {};
  }
  Conv conv = *op;
  conv.weights = *with_zeros(constant(op->weights), 0).constant();
  conv.bias = *with_zeros(constant(op->bias), 0).constant();
  if (op->integer) conv.integer->weight_scales = *with_zeros(constant(op->integer->weight_scales), 0).constant();
  if (op->is_depthwise()) conv.groups = conv.output_channels();
  return slice(make_node(conv, operands), 1, 0, op->output_channels());
}

// f(the first channels of x) -> the first channels of f(x)
Value sink_slice(const Value& value, const Uses& uses) {
  if (uses.is_exported || !is_channelwise(value) || fills_vectors(channels_of(value)) || channels_of(value) == 1)
    return {};
  const int64_t channels = channels_of(value);
  std::vector<Value> operands = value->inputs;
  bool has_slice = false;
  for (Value& operand : operands) {
    const int axis = 1 - (value.rank() - operand.rank()) * (value.as<Pointwise>() ? 1 : 0);
    if (axis < 0 || operand.shape()[axis] == 1) continue;
    has_slice |= !operand.constant();
    operand = operand.constant() ? with_zeros(operand, axis) : axis == 1 ? with_spare_channels(operand) : Value();
    if (!operand) return {};
  }
  if (!has_slice) return {};
  Shape shape = value.shape();
  shape[1] = round_up(channels, kVectorChannels);
  const Value whole = value.as<Reshape>()     ? reshape(operands[0], shape)
                      : value.as<Broadcast>() ? broadcast(operands[0], shape)
                                              : make_node(value->op, operands);
  return slice(whole, 1, 0, channels);
}

}  // namespace

Graph pad_channels(Graph graph) {
  return rewrite(std::move(graph), {read_whole_vectors, write_whole_vectors, sink_slice});
}

}  // namespace anyfer
