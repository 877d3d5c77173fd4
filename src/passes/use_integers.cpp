// Quantising moves towards what computes a tensor, and dequantising towards what reads it, so that all which only moves
// elements between them moves bytes. No rounding is added or lost.

#include <algorithm>
#include <unordered_map>

#include "graph/builder.hpp"
#include "passes/byte_pools.hpp"
#include "passes/integer_scales.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

// dequantise(quantise(x)) through signed bytes -> the same through unsigned ones, which VNNI reads as they are
Value make_unsigned(const Value& value, const Uses&) {
  const auto* op = value.as<Dequantise>() ? value->inputs[0].as<Quantise>() : nullptr;
  if (!op || op->to.dtype != DType::i8) return {};
  const auto shifted = [](const Quantisation& bytes) { return Quantisation{bytes.scale, bytes.zero_point - INT8_MIN}; };
  return dequantise(quantise(value->inputs[0]->inputs[0], shifted(op->to)), shifted(value.as<Dequantise>()->from));
}

/// Gives one node for all conversions of a value that are alike, as exporters write one for each reader.
Rule sharing_conversions() {
  return [known = std::unordered_map<const Node*, std::vector<Value>>()](const Value& value, const Uses&) mutable {
    const auto* up = value.as<Dequantise>();
    const auto* down = value.as<Quantise>();
    if (!up && !down) return Value();
    std::vector<Value>& earlier = known[value->inputs[0].node()];
    for (const Value& other : earlier) {
      if (up ? up->from == other.as<Dequantise>()->from : down->to == other.as<Quantise>()->to)
        return other == value ? Value() : other;
    }
    constexpr size_t kMostRemembered = 16;  // Keeps the pass linear.
    if (earlier.size() < kMostRemembered) earlier.push_back(value);
    return Value();
  };
}

bool only_moves_elements(const Value& value) {
  return is_view(value->op) || value.as<Concat>() || picks_elements(value);
}

Value quantised_early(const Value& x, const Quantisation& to, const Uses& uses, int depth) {
  constexpr int kMaxDepth = 8;
  if (depth == kMaxDepth || !only_moves_elements(x) || x.as<Slice>() || !uses.is_sole(x)) return quantise(x, to);
  std::vector<Value> inputs = x->inputs;
  for (Value& input : inputs) input = quantised_early(input, to, uses, depth + 1);
  return make_node(x->op, inputs);
}

// quantise(move(x)) -> move(quantise(x))
Value hoist_quantise(const Value& value, const Uses& uses) {
  if (!value.as<Quantise>()) return {};
  const Value moved = quantised_early(value->inputs[0], value.as<Quantise>()->to, uses, 0);
  return moved.as<Quantise>() ? Value() : moved;
}

// move(dequantise(bytes)) -> dequantise(move(bytes))
Value sink_dequantise(const Value& value, const Uses&) {
  if (!only_moves_elements(value)) return {};
  const auto first = std::ranges::find_if(value->inputs, [](const Value& input) { return input.as<Dequantise>(); });
  if (first == value->inputs.end()) return {};
  const Quantisation& from = first->as<Dequantise>()->from;
  const auto is_exact = [&](float x) { return from.rounded(x) == x; };
  std::vector<Value> inputs = value->inputs;
  for (Value& input : inputs) {
    if (input.as<Dequantise>() && input.as<Dequantise>()->from == from) {
      input = Value(input->inputs[0]);
    } else if (input.constant() && std::ranges::all_of(input.constant()->values<float>(), is_exact)) {
      input = quantise(input, from);
    } else {
      return {};
    }
  }
  return dequantise(make_node(value->op, inputs), from);
}

// quantise(dequantise(bytes)) -> bytes
Value cancel_conversions(const Value& value, const Uses&) {
  const auto* before = value.as<Quantise>() ? value->inputs[0].as<Dequantise>() : nullptr;
  return before && before->from == value.as<Quantise>()->to ? value->inputs[0]->inputs[0] : Value();
}

Value pool_bytes(const Value& value, const Uses&) {
  const Value bytes = pooled_bytes(value);
  return bytes ? make_node(value->inputs[0]->op, {bytes}) : Value();
}

// conv(dequantise(bytes)) -> an integer conv(bytes)
Value read_bytes(const Value& value, const Uses&) {
  if (!value.as<Conv>() || !value->inputs[0].as<Dequantise>() || value->origin.keeps_f32) return {};
  Conv conv = *value.as<Conv>();
  if (conv.weights.count() / conv.output_channels() > IntegerConv::kMaxDepth) return {};
  const Tensor scales = integer_scales(conv.weights);
  if (scales.count() == 0) return {};
  conv.integer = {value->inputs[0].as<Dequantise>()->from, scales};
  std::vector<Value> inputs = value->inputs;
  inputs[0] = value->inputs[0]->inputs[0];
  return make_node(conv, inputs);
}

}  // namespace

Graph use_integers(Graph graph) {
  // Each rewrite counts the readers anew, which the rules of the next depend on.
  graph = rewrite(rewrite(std::move(graph), {make_unsigned}), {sharing_conversions()});
  return rewrite(rewrite(std::move(graph), {hoist_quantise}),
                 {cancel_conversions, sharing_conversions(), pool_bytes, sink_dequantise, read_bytes});
}

}  // namespace anyfer
