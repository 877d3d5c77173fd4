#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "passes/fusable.hpp"
#include "passes/optimise.hpp"
#include "passes/origins.hpp"
#include "passes/rewrite.hpp"
#include "passes/rounding_rules.hpp"
#include "passes/shuffle_rules.hpp"
#include "passes/storage_types.hpp"
#include "passes/traced_view.hpp"
#include "passes/transformer_rules.hpp"

namespace anyfer {
namespace {

using Kind = Activation::Kind;

/// Applies `op`, one of the four of arithmetic, to each row of a tensor whose first axis is the output channel, and
/// that channel's number.
Tensor combine_rows(const Tensor& tensor, ScalarOp op, const std::vector<float>& numbers) {
  const auto combine = [op](InputTensors sources) {
    Tensor result(sources[0].type());
    const std::span<const float> from = sources[0].values<float>(), by = sources[1].values<float>();
    const std::span<float> to = result.values<float>();
    const size_t row = from.size() / by.size();
    const auto apply = [&](const auto& operation) {
      if (row == 1) std::ranges::transform(from, by, to.begin(), operation);
      for (size_t channel = 0; row > 1 && channel < by.size(); ++channel) {
        for (size_t i = channel * row; i < (channel + 1) * row; ++i) to[i] = operation(from[i], by[channel]);
      }
    };
    if (op == ScalarOp::add) apply(std::plus());
    if (op == ScalarOp::sub) apply(std::minus());
    if (op == ScalarOp::mul) apply(std::multiplies());
    if (op == ScalarOp::div) apply(std::divides());
    return result;
  };
  return Tensor::deferred(tensor.type(), text("combine rows {}", static_cast<int>(op)),
                          {tensor, Tensor::from_floats({std::ssize(numbers)}, numbers)}, combine);
}

// conv(x, w, b) * s + t -> conv(x, w * s, b * s + t), for s and t that depend on the channel alone
Value fold_affine(const Value& value, const Uses& uses) {
  using enum ScalarOp;
  for (ScalarOp op : {add, sub, mul, div}) {
    const bool scales = op == mul || op == div;
    for (int side = 0; is_op(value, op) && side <= int{op == add || op == mul}; ++side) {
      const Tensor* other = value->inputs[1 - side].constant();
      auto found = other && value->inputs[side].shape() == value.shape() ? Fusable::find(value->inputs[side], uses)
                                                                         : std::nullopt;
      if (!found || !found->lacks_activation() || (scales && found->conv.residual != Residual::none)) continue;
      if (found->conv.integer && found->conv.integer->sums) continue;
      const auto numbers = found->per_channel(*other);
      const auto stays_finite = [&](float number) { return std::isfinite(op == div ? 1 / number : number); };
      if (!numbers || !std::ranges::all_of(*numbers, stays_finite)) continue;
      found->conv.bias = combine_rows(found->conv.bias, op, *numbers);
      if (scales) found->conv.weights = combine_rows(found->conv.weights, op, *numbers);
      if (auto& integer = found->conv.integer; integer && scales) {
        std::vector<float> sizes = *numbers;
        for (float& size : sizes) size = std::abs(size);
        integer->weight_scales = combine_rows(integer->weight_scales, op, sizes);
      }
      return found->finish();
    }
  }
  return {};
}

// conv(c * s) -> conv(c) with scaled weights, where c is a convolution with an activation and s is one number
Value fold_input_scale(const Value& value, const Uses&) {
  const auto* op = value.as<Conv>();
  const auto scaled = op && !op->integer ? match_with_scalar(value->inputs[0], ScalarOp::mul) : std::nullopt;
  // A factor far from 1 may be what keeps the numbers within the range of f16.
  if (!scaled || !scaled->operand.as<Conv>() || !(std::abs(std::log2(std::abs(scaled->number))) <= 4)) return {};
  Conv conv = *op;
  conv.weights = combine_rows(conv.weights, ScalarOp::mul, {scaled->number});
  std::vector<Value> inputs = value->inputs;
  inputs[0] = scaled->operand;
  return make_node(conv, inputs);
}

struct Activated {
  Value operand;
  Activation activation;
  int readers = 1;
};

/// The inverse of the builder's activate().
std::optional<Activated> match_activation(const Value& value) {
  for (auto [op, kind] : {std::pair{ScalarOp::sigmoid, Kind::sigmoid},
                          {ScalarOp::silu, Kind::silu},
                          {ScalarOp::gelu, Kind::gelu},
                          {ScalarOp::hard_swish, Kind::hard_swish}}) {
    if (is_op(value, op)) return Activated{value->inputs[0], {kind}};
  }
  if (const auto lower = match_with_scalar(value, ScalarOp::max); lower && !std::isnan(lower->number)) {
    return Activated{lower->operand, {Kind::clamp, lower->number, INFINITY}};
  }
  if (const auto upper = match_with_scalar(value, ScalarOp::min); upper && !std::isnan(upper->number)) {
    return Activated{upper->operand, {Kind::clamp, -INFINITY, upper->number}};
  }
  const auto leak = is_op(value, ScalarOp::max) ? match_with_scalar(value->inputs[1], ScalarOp::mul) : std::nullopt;
  if (leak && leak->operand == value->inputs[0] && leak->number <= 1) {
    return Activated{leak->operand, {Kind::leaky_relu, leak->number}, 2};
  }
  return std::nullopt;
}

/// Whether it makes no difference if numbers are rounded before the activation or after it.
bool commutes_with_rounding(const Activation& activation, const Quantisation& rounding) {
  const float low = std::max(activation.alpha, rounding.dequantise(rounding.lowest()));
  const float high = std::min(activation.beta, rounding.dequantise(rounding.highest()));
  return activation.kind == Kind::clamp && rounding.rounded(low) == low && rounding.rounded(high) == high;
}

// activation(conv(x)) -> conv(x) with that activation
Value fuse_activation(const Value& value, const Uses& uses) {
  const auto match = match_activation(value);
  auto found = match ? Fusable::find(match->operand, uses, match->readers) : std::nullopt;
  if (!found || found->conv.residual == Residual::after_activation) return {};
  Activation& activation = found->conv.activation;
  const std::optional<IntegerConv>& integer = found->conv.integer;
  if (integer && integer->activated && !commutes_with_rounding(match->activation, *integer->activated)) return {};
  if (activation.kind == Kind::none) {
    activation = match->activation;
  } else if (activation.kind == Kind::clamp && match->activation.kind == Kind::clamp) {
    activation = {Kind::clamp, match->activation(activation.alpha), match->activation(activation.beta)};
  } else {
    return {};
  }
  return found->finish();
}

// activation(normalise(x)) -> normalise(x) with that activation
Value activate_normalisation(const Value& value, const Uses& uses) {
  const auto match = match_activation(value);
  const auto seen = match ? SoleViews::of(match->operand, uses) : std::nullopt;
  const auto* op = seen ? seen->source.as<Normalise>() : nullptr;
  if (!op || op->activation.kind != Kind::none) return {};
  Normalise activated = *op;
  activated.activation = match->activation;
  return seen->on(make_node(activated, seen->source->inputs));
}

// f(concat(conv(x), conv(y)) along the channels) -> concat(conv(x), conv(y)) with f in each, as in MixNet
Value push_into_parts(const Value& value, const Uses& uses) {
  if (!value.as<Pointwise>() || value.rank() != 4) return {};
  const Value& joined = value->inputs[0];
  if (!joined.as<Concat>() || joined.as<Concat>()->axis != 1 || !uses.is_sole(joined) ||
      joined.shape() != value.shape())
    return {};
  std::vector<Value> parts;
  int64_t start = 0;
  for (const Value& part : joined->inputs) {
    if (!part.as<Conv>() || part.as<Conv>()->integer) return {};
    std::vector<Value> operands = value->inputs;
    operands[0] = part;
    for (Value& operand : std::span(operands).subspan(1)) {
      if (!operand.constant()) return {};
      operand = slice_operand(operand, 4, 1, start, part.shape()[1]);
    }
    const Value pushed = make_node(value->op, operands);
    copy_origin(pushed, value);
    Value fused = fold_affine(pushed, uses);
    if (!fused) fused = fuse_activation(pushed, uses);
    if (!fused) return {};
    merge_origins(parts.emplace_back(fused), pushed);  // Or each part would claim the others' layers too.
    start += part.shape()[1];
  }
  return concat(parts, 1);
}

/// A branch of a block as a convolution of `x` with the groups of `like`: it is one, or scales and shifts each channel.
std::optional<Conv> as_convolution(const Value& branch, const Value& x, const Conv& like, const Uses& uses) {
  if (branch == x && like.is_depthwise()) {  // Its taps are few, so the rounding of a weight near 1 does little harm.
    return Conv{.weights = Tensor::from_floats({like.groups, 1, 1, 1}, std::vector<float>(like.groups, 1)),
                .bias = Tensor({DType::f32, {like.groups}}),
                .groups = like.groups};
  }
  if (!uses.is_sole(branch)) return std::nullopt;
  if (const auto* conv = branch.as<Conv>()) {
    const bool is_bare = conv->activation.kind == Kind::none && conv->residual == Residual::none && !conv->integer;
    return is_bare && branch->inputs[0] == x && conv->groups == like.groups ? std::optional(*conv) : std::nullopt;
  }
  const int64_t channels = like.output_channels(), group_inputs = like.weights.shape()[1];
  const auto has_numbers = [&](const Value& value, ScalarOp op) {
    return is_op(value, op) && value->inputs[1].constant() && value->inputs[1].shape() == Shape{1, channels, 1, 1};
  };
  const bool shifts = has_numbers(branch, ScalarOp::add);
  const Value& scaled = shifts ? branch->inputs[0] : branch;
  if (!has_numbers(scaled, ScalarOp::mul) || scaled->inputs[0] != x || x.shape() != branch.shape()) return std::nullopt;
  Conv diagonal{.weights = Tensor({DType::f32, {channels, group_inputs, 1, 1}}),
                .bias = shifts ? branch->inputs[1].constant()->reshaped({channels}) : Tensor({DType::f32, {channels}}),
                .groups = like.groups};
  const std::span<const float> scales = scaled->inputs[1].constant()->values<float>();
  for (int64_t channel = 0; channel < channels; ++channel)
    diagonal.weights.values<float>()[channel * group_inputs + channel % group_inputs] = scales[channel];
  return diagonal;
}

/// The tap of `outer` that reads what the first of `inner` does, if all of those are among its own.
std::optional<int64_t> first_common_tap(const Window& outer, const Window& inner) {
  const int64_t first = outer.pad_begin - inner.pad_begin;
  const bool fits = outer.stride == inner.stride && outer.dilation * inner.dilation == 1 && first >= 0 &&
                    first + inner.size <= outer.size;
  return fits ? std::optional(first) : std::nullopt;
}

// conv(x, w) + conv(x, v) -> conv(x, w + v), for the branches that RepVGG and its kin are trained with
Value merge_branches(const Value& value, const Uses& uses) {
  if (!is_op(value, ScalarOp::add) || value->inputs[0].shape() != value->inputs[1].shape()) return {};
  for (int side = 0; side < 2; ++side) {
    const Value& main = value->inputs[side];
    const auto* conv = main.as<Conv>();
    if (!conv || conv->integer || !uses.is_sole(main) || conv->activation.kind != Kind::none) continue;
    const std::optional<Conv> branch = as_convolution(value->inputs[1 - side], main->inputs[0], *conv, uses);
    if (!branch) continue;
    const std::optional<int64_t> top = first_common_tap(conv->y, branch->y),
                                 left = first_common_tap(conv->x, branch->x);
    if (!top || !left) continue;
    const TensorType& type = conv->weights.type();
    const View taps = View::row_major(type.shape).sliced(2, *top, branch->y.size).sliced(3, *left, branch->x.size);
    Conv merged = *conv;
    merged.weights = Tensor::deferred(type, text("add taps at {}", taps.offset), {conv->weights, branch->weights},
                                      [taps](InputTensors sources) {
                                        Tensor sum(sources[0].type());
                                        write_view(sum, taps, sources[1]);
                                        std::ranges::transform(sum.values<float>(), sources[0].values<float>(),
                                                               sum.values<float>().begin(), std::plus());
                                        return sum;
                                      });
    merged.bias = combine_rows(conv->bias, ScalarOp::add, branch->bias.to_floats());
    return make_node(merged, main->inputs);
  }
  return {};
}

// normalise(x) * s + t -> normalise(x) with another scale and shift, for s and t that vary along its axis alone
Value fold_into_normalisation(const Value& value, const Uses& uses) {
  for (const ScalarOp op : {ScalarOp::mul, ScalarOp::add}) {
    for (int side = 0; side < 2 && is_op(value, op); ++side) {
      const Value &normalised = value->inputs[side], &numbers = value->inputs[1 - side];
      if (!normalised.as<Normalise>() || !uses.is_sole(normalised) || !numbers.constant() ||
          normalised.shape() != value.shape() || normalised.as<Normalise>()->activation.kind != Kind::none)
        continue;
      Normalise folded = *normalised.as<Normalise>();
      const int axis = folded.axis - (value.rank() - numbers.rank());
      if (axis < 0 || numbers.type().count() != folded.scale.count() || numbers.shape()[axis] != folded.scale.count())
        continue;
      folded.shift = combine_rows(folded.shift, op, numbers.constant()->to_floats());
      if (op == ScalarOp::mul) folded.scale = combine_rows(folded.scale, op, numbers.constant()->to_floats());
      return make_node(folded, normalised->inputs);
    }
  }
  return {};
}

/// How many nodes lie before the value on its first inputs, up to a bound that keeps the pass linear.
int depth_of(Value value) {
  int depth = 0;
  for (; depth < 64 && !value->inputs.empty(); ++depth) value = value->inputs[0];
  return depth;
}

/// The residual of `reader` as bytes, if it is rounded to those, and else as it is.
Value as_stored(const Value& residual, IntegerConv& reader, const Uses& uses) {
  if (const auto* op = residual.as<Dequantise>()) {
    reader.residual = op->from;
    return residual->inputs[0];
  }
  auto source = Fusable::find(residual, uses);
  if (!source || !source->conv.integer || source->conv.residual != Residual::none) return residual;
  IntegerConv& integer = *source->conv.integer;
  std::swap(source->lacks_activation() ? integer.sums : integer.activated, integer.output);
  reader.residual = integer.output;
  if (!integer.output) return residual;
  Value bytes = source->finish();
  merge_origins(bytes, residual);  // Or it would claim its reader's layers too.
  return bytes;
}

// conv(x) + r -> conv(x, r). Of two convolutions the later one takes it, so that the other can run meanwhile.
Value fuse_residual(const Value& value, const Uses& uses) {
  if (!is_op(value, ScalarOp::add) || value->inputs[0].shape() != value->inputs[1].shape()) return {};
  if (is_beyond_half(value->inputs[0]) || is_beyond_half(value->inputs[1]))
    return {};  // A residual may be stored as f16.
  const int later = depth_of(value->inputs[1]) > depth_of(value->inputs[0]) ? 1 : 0;
  for (int side : {later, 1 - later}) {
    auto found = Fusable::find(value->inputs[side], uses);
    if (!found || found->conv.residual != Residual::none) continue;
    if (found->conv.has_thin_input() && !found->conv.integer) continue;  // The fast kernels for those add none.
    // The residual would need a copy, and would keep the channels from being padded to whole vectors.
    if (found->is_seen_transposed() && found->conv.output_channels() % 8 != 0) continue;
    found->conv.residual = found->lacks_activation() ? Residual::before_activation : Residual::after_activation;
    const Value& other = value->inputs[1 - side];
    found->inputs.push_back(
        found->arranged_as_output(found->conv.integer ? as_stored(other, *found->conv.integer, uses) : other));
    return found->finish();
  }
  return {};
}

}  // namespace

Graph fuse_epilogues(Graph graph) {
  return rewrite(
      std::move(graph),
      {fold_affine, fold_input_scale, fold_into_normalisation, fuse_activation, activate_normalisation, push_into_parts,
       merge_branches, join_projections, gather_rolled_rows, normalise_shuffled_rows, shuffle_before_projection,
       compose_transposes, order_filters_by_pixel, fuse_residual, fuse_quantise, fuse_dequantise, fuse_rounded_gate});
}

}  // namespace anyfer
