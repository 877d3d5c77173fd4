#include <algorithm>
#include <bit>
#include <unordered_map>

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

bool is_same_instruction(const Instruction& a, const Instruction& b) {
  return a.op == b.op && a.from == b.from && a.to == b.to && std::ranges::equal(a.operands, b.operands) &&
         std::bit_cast<uint32_t>(a.literal) == std::bit_cast<uint32_t>(b.literal);
}

/// Slices and constants that were made apart are equal without being one node.
bool is_same_operand(const Value& a, const Value& b) {
  const auto *left = a.as<Slice>(), *right = b.as<Slice>();
  if (left && right) {
    return a->inputs == b->inputs && a.shape() == b.shape() && left->axis == right->axis &&
           left->start == right->start && left->step == right->step;
  }
  return a == b || (a.constant() && b.constant() && a.type() == b.type() &&
                    std::ranges::equal(a.constant()->bytes(), b.constant()->bytes()));
}

}  // namespace

Graph reuse_results(Graph graph) {
  constexpr size_t kMostRemembered = 16;  // For each first input, which keeps the pass linear.
  std::unordered_map<const Node*, std::vector<Value>> by_first_input;
  const Rule reuse = [&](const Value& value, const Uses&) -> Value {
    const auto* join = value.as<Concat>();
    if (!join && !value.as<Pointwise>()) return {};
    std::vector<Value>& known =
        by_first_input[(join && value->inputs[0].as<Slice>() ? value->inputs[0] : value)->inputs[0].node()];
    for (const Value& earlier : known) {
      if (earlier == value) return {};
      if (earlier->origin.keeps_f32 != value->origin.keeps_f32) continue;
      if (!join && earlier.as<Pointwise>() &&
          std::ranges::equal(value.as<Pointwise>()->program, earlier.as<Pointwise>()->program, is_same_instruction) &&
          std::ranges::equal(value->inputs, earlier->inputs, is_same_operand)) {
        return earlier;
      }
      // The new Concat's first input is then the earlier one, so the next turn finds any that is longer still.
      const size_t count = earlier->inputs.size();
      if (join && earlier.as<Concat>() && earlier.as<Concat>()->axis == join->axis && count <= value->inputs.size() &&
          std::ranges::equal(earlier->inputs, std::span(value->inputs).first(count), is_same_operand)) {
        std::vector<Value> parts{earlier};
        std::ranges::copy(std::span(value->inputs).subspan(count), std::back_inserter(parts));
        return concat(parts, join->axis);
      }
    }
    if (known.size() < kMostRemembered) known.push_back(value);
    return {};
  };
  return rewrite(std::move(graph), {reuse});
}

}  // namespace anyfer
