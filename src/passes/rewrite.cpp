#include "passes/rewrite.hpp"

#include <algorithm>
#include <ranges>

#include "graph/builder.hpp"
#include "passes/origins.hpp"

namespace anyfer {
namespace {

/// The same operation on other inputs. Unless it may now fold, their types tell that its own stays.
Value with_inputs(const Value& value, std::vector<Value> inputs, bool is_shared) {
  const bool may_fold = std::ranges::all_of(inputs, [](const Value& input) { return input.constant() != nullptr; });
  if (may_fold || !std::ranges::equal(inputs, value->inputs, {}, &Value::type, &Value::type))
    return make_node(value->op, std::move(inputs));
  if (is_shared) return Value(std::make_shared<Node>(Primitive(value->op), std::move(inputs), value.type()));
  const_cast<Node*>(value.node())->inputs = std::move(inputs);
  return value;
}

}  // namespace

int Uses::of(const Value& value) const {
  const Facts* found = facts_.find(value.node());
  return found ? found->readers : 1;  // A node that a rule made has the one reader it gave it.
}

/// Most passes change few nodes, and a model is planned for every new shape. So a node that stays costs only a few
/// look-ups in one table.
class Rewriter {
 public:
  Rewriter(Graph& graph, std::initializer_list<Rule> rules) : rules_(rules) {
    for (const NamedValue& input : graph.inputs) copy_origin(input.value, input.value);
    for (const NamedValue& output : graph.outputs) {
      count_readers(output.value);
      facts(output.value).is_exported = true;
    }
    for (const Value* value : std::views::reverse(order_)) pass_facts_to_inputs(*value);
    for (const Value* value : order_) visit(*value);
    for (NamedValue& output : graph.outputs) output.value = rewritten(output.value);
  }

 private:
  Uses::Facts& facts(const Value& value) { return uses_.facts_[value.node()]; }

  Value rewritten(const Value& value) {
    const Value& replacement = facts(value).replacement;
    return replacement ? replacement : value;
  }

  void count_readers(const Value& root) {
    std::vector<std::pair<const Value*, size_t>> path;  // Each value with the number of its inputs that were entered.
    if (facts(root).readers++ == 0) path.emplace_back(&root, 0);
    while (!path.empty()) {
      auto& [value, entered] = path.back();
      if (entered == (*value)->inputs.size()) {
        order_.push_back(value);
        path.pop_back();
      } else if (const Value& input = (*value)->inputs[entered++]; facts(input).readers++ == 0) {
        path.emplace_back(&input, 0);
      }
    }
  }

  void pass_facts_to_inputs(const Value& value) {
    if (value->inputs.empty()) return;
    Uses::Facts& own = facts(value);
    own.is_shared |= value.holders() > own.readers;
    const bool is_shared = own.is_shared, is_exported = own.is_exported && (is_view(value->op) || value.as<Concat>());
    for (size_t i = 0; (is_shared || is_exported) && i < value->inputs.size(); ++i) {
      Uses::Facts& of_input = facts(value->inputs[i]);
      of_input.is_shared |= is_shared;
      of_input.is_exported |= is_exported;
    }
  }

  void visit(const Value& value) {
    if (value->origin.layers.empty() && value->inputs.empty()) copy_origin(value, value);
    if (value->inputs.empty()) return;
    const auto is_replaced = [&](const Value& input) { return static_cast<bool>(facts(input).replacement); };
    const Uses::Facts own = facts(value);
    Value current;
    if (!kept_.empty() && std::ranges::any_of(value->inputs, is_replaced)) {
      std::vector<Value> inputs;
      inputs.reserve(value->inputs.size());
      for (const Value& input : value->inputs) inputs.push_back(rewritten(input));
      current = with_inputs(value, std::move(inputs), own.is_shared);
      name_new_nodes(current, value->layer);
      if (current != value) set_readers(current, own.readers);
    }
    copy_origin(current ? current : value, value);
    uses_.is_exported = own.is_exported;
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
    facts(value).replacement = std::move(current);
  }

  void set_readers(const Value& value, int count) {
    kept_.push_back(value);
    facts(value).readers = count;
  }

  std::initializer_list<Rule> rules_;
  Uses uses_;
  /// Each after its inputs. It points into its first reader, which does not change before that reader's turn.
  std::vector<const Value*> order_;
  std::vector<Value> kept_;  ///< So that no new node gets an address that is in the table.
};

Graph rewrite(Graph graph, std::initializer_list<Rule> rules) {
  const Rewriter rewriter(graph, rules);
  return graph;
}

bool is_op(const Value& value, ScalarOp op) {
  const auto* pointwise = value.as<Pointwise>();
  if (!pointwise || pointwise->program.size() != 1 || pointwise->program[0].op != op) return false;
  return pointwise->is_all_float() && value->inputs.size() == arity(op) && pointwise->program[0].operands[0] == 0;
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
