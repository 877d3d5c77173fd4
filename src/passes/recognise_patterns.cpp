#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/builder.hpp"
#include "passes/normalisation_rules.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"
#include "passes/transformer_rules.hpp"

namespace anyfer {
namespace {

/// Exporters write constants such as the root of 2 with as few as 7 digits.
bool is_about(float found, float expected) { return std::abs(found - expected) <= 1e-6F * std::abs(expected); }

/// value = operand * number, looking through multiplications and divisions by scalars.
ScalarOperation without_factors(const Value& value) {
  ScalarOperation scaled{value, 1};
  for (int depth = 0; depth < 2; ++depth) {
    if (const auto product = match_with_scalar(scaled.operand, ScalarOp::mul)) {
      scaled = {product->operand, scaled.number * product->number};
    } else if (const auto quotient = match_with_scalar(scaled.operand, ScalarOp::div)) {
      scaled = {quotient->operand, scaled.number / quotient->number};
    }
  }
  return scaled;
}

bool is_scaled(const Value& value, const Value& x, float factor) {
  const ScalarOperation scaled = without_factors(value);
  return value == x ? is_about(1, factor) : scaled.operand == x && is_about(scaled.number, factor);
}

/// Whether gate * factor = (1 + erf(x / sqrt 2)) / 2.
bool is_gelu_gate(const Value& gate, float factor, const Value& x) {
  const auto sum = match_with_scalar(gate, ScalarOp::add);
  return factor == 0.5F && sum && sum->number == 1 && is_op(sum->operand, ScalarOp::erf) &&
         is_scaled(sum->operand->inputs[0], x, 1 / std::numbers::sqrt2_v<float>);
}

/// Whether gate * factor = clamp(x / 6 + 1 / 2, 0, 1).
bool is_hard_sigmoid_gate(const Value& gate, float factor, const Value& x) {
  const auto upper = match_with_scalar(gate, ScalarOp::min);
  const auto lower = upper ? match_with_scalar(upper->operand, ScalarOp::max) : std::nullopt;
  const auto sum = lower ? match_with_scalar(lower->operand, ScalarOp::add) : std::nullopt;
  return sum && factor > 0 && is_about(upper->number * factor, 1) && lower->number == 0 &&
         is_about(sum->number * factor, 0.5F) && is_scaled(sum->operand, x, 1 / (6 * factor));
}

// x * gate(x), with constant factors anywhere -> silu(x), gelu(x) or hard_swish(x)
Value gated_activation(const Value& value, const Uses&) {
  if (!is_op(value, ScalarOp::mul) && !is_op(value, ScalarOp::div)) return {};
  const auto [product, outer_factor] = without_factors(value);
  if (!is_op(product, ScalarOp::mul)) return {};
  for (int side = 0; side < 2; ++side) {
    const auto [gate, gate_factor] = without_factors(product->inputs[1 - side]);
    const Value& operand = product->inputs[side];
    for (const auto& [x, x_factor] : {ScalarOperation{operand, 1}, without_factors(operand)}) {
      const float factor = outer_factor * gate_factor * x_factor;
      if (factor == 1 && is_op(gate, ScalarOp::sigmoid) && is_scaled(gate->inputs[0], x, 1)) {
        return pointwise(ScalarOp::silu, {x});
      }
      if (is_gelu_gate(gate, factor, x)) return pointwise(ScalarOp::gelu, {x});
      if (is_hard_sigmoid_gate(gate, factor, x)) return pointwise(ScalarOp::hard_swish, {x});
    }
  }
  return {};
}

// x * ones, x + zeros -> x
Value drop_identity(const Value& value, const Uses& uses) {
  const bool multiplies = is_op(value, ScalarOp::mul);
  for (int side = 0; side < 2 && (multiplies || is_op(value, ScalarOp::add)) && !uses.is_exported; ++side) {
    const Tensor* other = value->inputs[1 - side].constant();
    if (other && value->inputs[side].shape() == value.shape() &&
        std::ranges::all_of(other->values<float>(), [&](float x) { return x == (multiplies ? 1 : 0); })) {
      return value->inputs[side];
    }
  }
  return {};
}

// where(a constant that is the same everywhere, a, b) -> a or b
Value drop_selection(const Value& value, const Uses& uses) {
  const auto* op = value.as<Pointwise>();
  if (!op || op->program.size() != 1 || op->program[0].op != ScalarOp::select || value->inputs.size() != 3 ||
      !value->inputs[0].constant() || uses.is_exported) {
    return {};
  }
  const std::span<const uint8_t> mask = value->inputs[0].constant()->values<uint8_t>();
  const Value& chosen = value->inputs[mask[0] != 0 ? 1 : 2];
  const bool is_uniform = std::ranges::adjacent_find(mask, std::not_equal_to()) == mask.end();
  return is_uniform && chosen.shape() == value.shape() ? chosen : Value();
}

// matmul(a, b) * c -> matmul(a * c, b), for a constant with a number for each matrix, as cosine attention has
Value scale_left_factor(const Value& value, const Uses& uses) {
  if (!is_op(value, ScalarOp::mul)) return {};
  const Value &product = value->inputs[0], &numbers = value->inputs[1];
  if (!product.as<MatMul>() || !numbers.constant() || numbers.rank() < 3 || numbers.shape().back() != 1 ||
      numbers.shape().end()[-2] != 1 || product.shape() != value.shape() || !uses.is_sole(product) ||
      !product->inputs[0].as<Pointwise>()) {
    return {};
  }
  return matmul(product->inputs[0] * numbers, product->inputs[1]);
}

// pow(x, 2) -> x * x
Value square(const Value& value, const Uses&) {
  const auto power = match_with_scalar(value, ScalarOp::pow);
  return power && power->number == 2 ? power->operand * power->operand : Value();
}

// conv(softmax(x, channels), one 1x1 filter) -> expectation(x), which never stores the probabilities.
Value expectation(const Value& value, const Uses& uses) {
  const auto* conv = value.as<Conv>();
  if (!conv || conv->integer || conv->output_channels() != 1 || !conv->is_pixelwise() ||
      conv->bias.values<float>()[0] != 0 || conv->activation.kind != Activation::Kind::none ||
      conv->residual != Residual::none) {
    return {};
  }
  // Exporters for old operator sets move the axis to the end and back around a softmax.
  const auto* turn = value->inputs[0].as<Transpose>();
  const Value& probabilities = turn ? value->inputs[0]->inputs[0] : value->inputs[0];
  const auto* softmax = probabilities.as<Softmax>();
  if (!softmax || softmax->axis != (turn ? turn->permutation[1] : 1) || !uses.is_sole(probabilities)) return {};
  const Value& logits = probabilities->inputs[0];
  return make_node(Expectation{1, conv->weights.reshaped({conv->input_channels()})},
                   {turn ? transpose(logits, turn->permutation) : logits});
}

// concat(..., x[a:b], x[b:c], ...) -> concat(..., x[a:c], ...), so that x can be computed in its place there.
Value join_adjacent_slices(const Value& value, const Uses&) {
  const auto* join = value.as<Concat>();
  if (!join) return {};
  const auto along_axis = [&](const Slice* part) { return part && part->axis == join->axis && part->step == 1; };
  std::vector<Value> parts;
  for (const Value& part : value->inputs) {
    const Slice *last = parts.empty() ? nullptr : parts.back().as<Slice>(), *next = part.as<Slice>();
    if (along_axis(last) && along_axis(next) && parts.back()->inputs == part->inputs &&
        last->start + last->length == next->start) {
      parts.back() = slice(part->inputs[0], join->axis, last->start, last->length + next->length);
    } else {
      parts.push_back(part);
    }
  }
  return parts.size() < value->inputs.size() ? concat(parts, join->axis) : Value();
}

bool is_zeros(const Value& value) {
  const Tensor* tensor = (value.as<Broadcast>() ? value->inputs[0] : value).constant();
  return tensor && std::ranges::all_of(tensor->values<float>(), [](float x) { return x == 0; });
}

// conv(concat(zeros, x, zeros)) along the height or the width -> conv(x) with more padding. In a channels-last model,
// a transpose lies between the two.
Value fold_padding(const Value& value, const Uses&) {
  if (!value.as<Conv>() || value.as<Conv>()->integer) return {};
  const auto* turn = value->inputs[0].as<Transpose>();
  const Value& padded = turn ? value->inputs[0]->inputs[0] : value->inputs[0];
  const auto* join = padded.as<Concat>();
  const int axis = !join ? 0 : turn ? turn->inverse().permutation[join->axis] : join->axis;
  if (axis < 2) return {};
  Conv conv = *value.as<Conv>();
  Window& window = axis == 2 ? conv.y : conv.x;
  std::vector<Value> inputs = value->inputs, rest;
  for (const Value& part : padded->inputs) {
    if (is_zeros(part)) {
      (rest.empty() ? window.pad_begin : window.pad_end) += part.shape()[join->axis];
    } else {
      rest.push_back(part);
    }
  }
  if (rest.size() != 1 || std::max(window.pad_begin, window.pad_end) > window.extent()) return {};
  inputs[0] = turn ? transpose(rest[0], turn->permutation) : rest[0];
  return make_node(conv, inputs);
}

}  // namespace

Graph recognise_patterns(Graph graph) {
  return rewrite(std::move(graph),
                 {gated_activation, drop_identity, square, layer_normalisation, normalise_groups, euclidean_norm,
                  drop_selection, scale_left_factor, expectation, join_adjacent_slices, fold_padding,
                  recognise_attention, recognise_deformable_attention, flatten_patches});
}

}  // namespace anyfer
