#pragma once

#include <functional>
#include <initializer_list>
#include <optional>

#include "graph/graph.hpp"
#include "graph/node_map.hpp"

namespace anyfer {

/// How many nodes and outputs read each value. Rules use it to avoid computing a value twice; no result depends on it.
class Uses {
 public:
  int of(const Value& value) const;
  bool is_sole(const Value& value) const { return of(value) == 1; }

  /// Whether the elements of the value that the rules are asked about appear unchanged in an output.
  bool is_exported = false;
  /// What that value was in the graph that is being rewritten.
  const Node* original = nullptr;

 private:
  friend class Rewriter;

  struct Facts {
    int readers = 0;
    bool is_exported = false;
    bool is_shared = false;  ///< Whether it can be reached from outside the graph.
    Value replacement;
  };
  NodeMap<Facts> facts_{2000};
};

/// Returns an equal value that is better to compute, or an empty one. The inputs of `value` are already rewritten.
using Rule = std::function<Value(const Value& value, const Uses& uses)>;

/// Applies the rules to every node that has inputs, inputs first, until none matches it. Nodes that only this graph
/// holds get their new inputs in place, so a pass is much faster if its graph is moved in.
Graph rewrite(Graph graph, std::initializer_list<Rule> rules);

/// Whether the value is a Pointwise that applies just `op` to its float inputs, in their order.
inline bool is_op(const Value& value, ScalarOp op) {
  const auto* pointwise = value.as<Pointwise>();
  if (!pointwise || pointwise->program[0].op != op || pointwise->program.size() != 1) return false;
  return pointwise->is_all_float() && value->inputs.size() == arity(op) && pointwise->program[0].operands[0] == 0;
}

/// The number in a float constant of one element.
std::optional<float> scalar_of(const Value& value);

/// What an elementwise operation of that rank reads of an operand, for a slice of its result.
Value slice_operand(const Value& operand, int rank, int axis, int64_t start, int64_t length);

struct ScalarOperation {
  Value operand;
  float number;
};

/// Matches op(operand, number), and op(number, operand) where the order makes no difference.
std::optional<ScalarOperation> match_with_scalar(const Value& value, ScalarOp op);

/// Whether it is the sum of two values, of which neither is a constant.
inline bool adds_variables(const Value& value) {
  return is_op(value, ScalarOp::add) && !value->inputs[0].constant() && !value->inputs[1].constant();
}

}  // namespace anyfer
