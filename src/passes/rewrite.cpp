#include "passes/rewrite.hpp"

#include <algorithm>
#include <ranges>

#include "graph/builder.hpp"
#include "passes/origins.hpp"

namespace anyfer {

int Uses::of(const Value& value) const {
  const Facts* found = facts_.find(value.node());
  return found ? found->readers : 1;  // A node that a rule made has the one reader it gave it.
}

/// Most passes change few nodes, and a model is planned for every new shape. So each edge is looked up only once, and a
/// node that stays costs little more than asking the rules.
class Rewriter {
 public:
  Rewriter(Graph& graph, std::initializer_list<Rule> rules) : rules_(rules) {
    constexpr size_t kUsualNodes = 1000;
    turns_.reserve(kUsualNodes);
    path_.reserve(kUsualNodes);
    edges_.reserve(2 * kUsualNodes);
    for (const NamedValue& input : graph.inputs) input.value->origin.is_known = true;
    for (const NamedValue& output : graph.outputs) {
      count_readers(output.value);
      facts(output.value).is_exported = true;
    }
    for (const Turn& turn : std::views::reverse(turns_)) pass_facts_to_inputs(turn);
    for (const Turn& turn : turns_) visit(turn);
    for (NamedValue& output : graph.outputs) {
      if (const Value& replacement = facts(output.value).replacement) output.value = replacement;
    }
  }

 private:
  /// A node that has inputs.
  struct Turn {
    const Value* value;   ///< In its first reader, which does not change before that reader's turn.
    uint32_t number;      ///< Of its facts.
    uint32_t first_edge;  ///< In edges_, where the numbers of its inputs are.
    uint32_t inputs;
  };

  Uses::Facts& facts(const Value& value) { return uses_.facts_[value.node()]; }
  Uses::Facts& facts(uint32_t number) { return uses_.facts_.numbered(number); }
  std::span<const uint32_t> inputs_of(const Turn& turn) const { return {&edges_[turn.first_edge], turn.inputs}; }

  void count_readers(const Value& root) {
    const auto enter = [&](const Value& value) {
      const uint32_t number = uses_.facts_.number_of(value.node());
      if (facts(number).readers++ > 0) return number;
      if (value->inputs.empty()) {
        value->origin.is_known = true;
      } else {
        path_.push_back({&value, number, static_cast<uint32_t>(edges_.size()), 0});
        for (size_t i = 0; i < value->inputs.size(); ++i) edges_.push_back(0);
      }
      return number;
    };
    for (enter(root); !path_.empty();) {
      Turn& turn = path_.back();
      if (const std::vector<Value>& inputs = (*turn.value)->inputs; turn.inputs < inputs.size()) {
        const uint32_t edge = turn.first_edge + turn.inputs, number = enter(inputs[turn.inputs++]);
        edges_[edge] = number;
      } else {
        turns_.push_back(turn);
        path_.pop_back();
      }
    }
  }

  void pass_facts_to_inputs(const Turn& turn) {
    const Value& value = *turn.value;
    Uses::Facts& own = facts(turn.number);
    own.is_shared |= value.holders() > own.readers;
    const bool is_shared = own.is_shared, is_exported = own.is_exported && (is_view(value->op) || value.as<Concat>());
    if (!is_shared && !is_exported) return;
    for (const uint32_t input : inputs_of(turn)) {
      facts(input).is_shared |= is_shared;
      facts(input).is_exported |= is_exported;
    }
  }

  /// The same operation on the inputs' replacements. Empty if the node stays, with those in place if there are any.
  Value with_new_inputs(const Turn& turn) {
    const Value& value = *turn.value;
    const std::span<const uint32_t> numbers = inputs_of(turn);
    if (std::ranges::none_of(numbers, [&](uint32_t input) { return static_cast<bool>(facts(input).replacement); }))
      return {};
    bool may_fold = true, keeps_types = true;
    for (size_t i = 0; i < numbers.size(); ++i) {
      const Value &old = value->inputs[i], &replacement = facts(numbers[i]).replacement;
      may_fold &= (replacement ? replacement : old).constant() != nullptr;
      keeps_types &= !replacement || replacement.type() == old.type();
    }
    const bool stays = !may_fold && keeps_types && !facts(turn.number).is_shared;
    std::vector<Value> copies = stays ? std::vector<Value>() : value->inputs;
    std::vector<Value>& inputs = stays ? const_cast<Node*>(value.node())->inputs : copies;
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (const Value& replacement = facts(numbers[i]).replacement) inputs[i] = replacement;
    }
    if (stays) return {};
    if (may_fold || !keeps_types) return make_node(value->op, std::move(copies));
    return Value(std::make_shared<Node>(Primitive(value->op), std::move(copies), value.type()));
  }

  void visit(const Turn& turn) {
    const Value& value = *turn.value;
    Value current = kept_.empty() ? Value() : with_new_inputs(turn);
    if (current) {
      name_new_nodes(current, value->layer);
      set_readers(current, facts(turn.number).readers);
      copy_origin(current, value);
    } else {
      value->origin.is_known = true;  // As are those of its inputs.
    }
    uses_.is_exported = facts(turn.number).is_exported;
    uses_.original = value.node();
    for (const Rule* rule = rules_.begin(); rule != rules_.end();) {
      const Value& worse = current ? current : value;
      Value better = (*rule++)(worse, uses_);
      if (!better) continue;
      name_new_nodes(better, worse->layer);
      merge_origins(better, worse);
      set_readers(better, uses_.of(better) - 1 + uses_.of(worse));
      current = std::move(better);
      rule = rules_.begin();
    }
    if (!current || current == value) return;
    kept_.push_back(value);
    facts(turn.number).replacement = std::move(current);
  }

  void set_readers(const Value& value, int count) {
    kept_.push_back(value);
    facts(value).readers = count;
  }

  std::initializer_list<Rule> rules_;
  Uses uses_;
  std::vector<Turn> turns_;  ///< Each after its inputs.
  std::vector<Turn> path_;   ///< To the node that is being counted. Each has the number of inputs that were entered.
  std::vector<uint32_t> edges_;
  std::vector<Value> kept_;  ///< So that no new node gets an address that is in the table.
};

Graph rewrite(Graph graph, std::initializer_list<Rule> rules) {
  const Rewriter rewriter(graph, rules);
  return graph;
}

std::optional<float> scalar_of(const Value& value) {
  const Tensor* tensor = value.constant();
  if (!tensor || tensor->dtype() != DType::f32 || tensor->count() != 1) return std::nullopt;
  return tensor->values<float>()[0];
}

Value slice_operand(const Value& operand, int rank, int axis, int64_t start, int64_t length) {
  const int own_axis = axis - (rank - operand.rank());
  return own_axis < 0 || operand.shape()[own_axis] == 1 ? operand : slice(operand, own_axis, start, length);
}

std::optional<ScalarOperation> match_with_scalar(const Value& value, ScalarOp op) {
  if (!is_op(value, op)) return std::nullopt;
  const bool commutes = op == ScalarOp::add || op == ScalarOp::mul || op == ScalarOp::min || op == ScalarOp::max;
  for (int side = 0; side <= int{commutes}; ++side) {
    const Value& operand = value->inputs[side];
    const std::optional<float> number = scalar_of(value->inputs[1 - side]);
    if (number && operand.shape() == value.shape()) return ScalarOperation{operand, *number};
  }
  return std::nullopt;
}

}  // namespace anyfer
