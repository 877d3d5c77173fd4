#include "passes/storage_types.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>
#include <unordered_set>

namespace anyfer {
namespace {

bool is_product(const Value& value) { return value.as<Conv>() || value.as<MatMul>() || value.as<Attention>(); }

bool only_moves_data(const Value& value) { return is_view(value->op) || value.as<Concat>(); }

/// Squares pass the range of f16 from 256 on, so they and their sums stay wide. Null unless `value` is such a sum.
const Node* summed_squares(const Value& value) {
  if (!value.as<Reduce>()) return nullptr;
  Value terms = value->inputs[0];
  while (is_view(terms->op)) terms = terms->inputs[0];
  if (!terms.as<Pointwise>()) return nullptr;
  const Instruction& last = terms.as<Pointwise>()->program.back();
  const std::vector<Value>& inputs = terms->inputs;
  const size_t a = last.operands[0], b = last.operands[1];
  const bool are_same = a == b || (std::max(a, b) < inputs.size() && inputs[a] == inputs[b]);
  return last.op == ScalarOp::mul && are_same ? terms.node() : nullptr;
}

/// Whether it turns floats into integers that have more digits than f16, such as indices and quantised layers' sums.
bool makes_long_integers(const Value& value) {
  const auto* pointwise = value.as<Pointwise>();
  return pointwise && std::ranges::any_of(pointwise->program, [](const Instruction& instruction) {
           return is_float(instruction.from) && !is_float(instruction.to) && size_of(instruction.to) >= 4;
         });
}

bool overflows_half(float number) {
  constexpr auto kFirst = std::bit_cast<uint32_t>(65520.0F), kEnd = std::bit_cast<uint32_t>(INFINITY);
  return (std::bit_cast<uint32_t>(number) & INT32_MAX) - kFirst < kEnd - kFirst;
}

/// Whether its program adds, multiplies by or selects such a number. Bounds and divisors do not reach the result.
bool has_huge_literal(const Value& value) {
  using enum ScalarOp;
  const auto* pointwise = value.as<Pointwise>();
  return pointwise && std::ranges::any_of(pointwise->program, [&](const Instruction& user) {
           if (user.op != add && user.op != sub && user.op != mul && user.op != select) return false;
           return std::ranges::any_of(std::span(user.operands, arity(user.op)), [&](size_t slot) {
             return slot >= value->inputs.size() &&
                    overflows_half(pointwise->program[slot - value->inputs.size()].literal);
           });
         });
}

/// The values that may still hold a constant's numbers beyond the range of f16, as masks and unused anchors do.
std::unordered_set<const Node*> find_huge(const std::vector<Value>& values) {
  std::unordered_set<const Node*> huge;
  const auto is_huge = [&](const Value& value) { return huge.contains(value.node()); };
  for (const Value& value : values) {
    const bool passes_on = only_moves_data(value) || value.as<Gather>() || value.as<Pointwise>();
    if (!is_float(value.dtype())) continue;
    if (is_beyond_half(value) || has_huge_literal(value) || (passes_on && std::ranges::any_of(value->inputs, is_huge)))
      huge.insert(value.node());
  }
  return huge;
}

}  // namespace

bool is_dense_prediction(const Value& value) {
  constexpr int64_t kFewestElements = 1 << 18;  // Of one image, so that the batch does not change an answer.
  return value.as<Conv>() && value.type().count() >= kFewestElements * value.shape()[0];
}

bool is_beyond_half(const Tensor& tensor) {
  if (tensor.dtype() != DType::f32) return false;
  int found = 0;  // Without an early exit, the loop over a model's weights is vectorised.
  for (const float number : tensor.values<float>()) found |= int{overflows_half(number)};
  return found != 0;
}

bool is_beyond_half(const Value& value) { return value.constant() && is_beyond_half(*value.constant()); }

NodeMap<DType> choose_storage_types(const Graph& graph, const std::vector<Value>& values, Precision precision) {
  NodeMap<DType> types(values.size());
  for (const Value& value : values) types[value.node()] = value.dtype();
  if (precision != Precision::f16) return types;

  std::unordered_set<const Node*> body, exported;  // An exported value's elements appear unchanged in an output.
  std::unordered_set<const Node*> wide;            // Written or read by a node that keeps f32.
  const auto huge = find_huge(values);
  for (const NamedValue& output : graph.outputs) exported.insert(output.value.node());
  for (const Value& value : std::views::reverse(values)) {
    // Floats that turn into integers are indices, coordinates or quantised values: rounding would change the result.
    const bool needs_exact_inputs = !is_float(value.dtype());
    if (value->origin.keeps_f32 || value.as<Moments>()) wide.insert(value.node());
    if (const Node* squares = summed_squares(value)) wide.insert({squares, value.node()});
    const bool passes_on_width = wide.contains(value.node()) && (only_moves_data(value) || value.as<Gather>());
    for (const Value& input : value->inputs) {
      if (value.as<GridSample>() &&
          &input == value->inputs.data()) {  // In f16, points would miss by a part of a pixel.
        wide.insert(input.node());
        continue;
      }
      if (value->origin.keeps_f32 || passes_on_width || makes_long_integers(value)) wide.insert(input.node());
      if ((is_product(value) || body.contains(value.node())) && !needs_exact_inputs) body.insert(input.node());
      if (only_moves_data(value) && exported.contains(value.node())) exported.insert(input.node());
    }
  }

  const auto is_half = [&](const Value& value) { return types.at(value.node()) == DType::f16; };
  const auto stores_half = [&](const Value& value) {
    if (value.as<Input>() || value.as<Constant>() || wide.contains(value.node()) || huge.contains(value.node()))
      return false;
    if (is_view(value->op) || value.as<Gather>()) return is_half(value->inputs[0]);
    if (value.rank() == 0) return false;  // A scale for a whole tensor may be too small for f16.
    if (body.contains(value.node()) || is_dense_prediction(value)) return true;
    if (exported.contains(value.node())) return false;
    return is_product(value) || (value.as<Concat>() && std::ranges::all_of(value->inputs, is_half));
  };
  for (const Value& value : values) {
    if (value.dtype() == DType::f32 && stores_half(value)) types[value.node()] = DType::f16;
  }
  return types;
}

}  // namespace anyfer
