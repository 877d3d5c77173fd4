#include "graph/graph.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "core/error.hpp"
#include "graph/node_map.hpp"

namespace anyfer {
namespace {

/// Folding may grow data only this far, so that a few bytes of a model cannot ask for all memory.
constexpr size_t kMaxFoldedGrowth = size_t{64} << 20;
/// In elements too, or a mask of bytes would grow that far and then be widened.
constexpr int64_t kMaxFoldedCount = kMaxFoldedGrowth / sizeof(float);

/// References are slow, so more arithmetic than this is left to the device.
constexpr double kMaxFoldedOperations = 1 << 27;

/// How many terms go into each element of the output.
double terms_of(const Primitive& op, const std::vector<Value>& inputs) {
  if (const auto* conv = std::get_if<Conv>(&op)) return 1.0 * conv->weights.count() / conv->output_channels();
  if (const auto* pool = std::get_if<Pool>(&op)) return 1.0 * pool->y.size * pool->x.size;
  if (const auto* resize = std::get_if<Interpolate>(&op)) return 1.0 * resize->rows.taps() * resize->columns.taps();
  return std::holds_alternative<MatMul>(op) ? inputs[0].shape().back() : 0;
}

bool should_fold(const Primitive& op, const std::vector<Value>& inputs, const TensorType& output) {
  if (!std::ranges::all_of(inputs, [](const Value& input) { return input.constant() != nullptr; })) return false;
  if (terms_of(op, inputs) * output.count() > kMaxFoldedOperations) return false;
  size_t input_bytes = 0;
  int64_t input_count = 0;
  for (const Value& input : inputs) {
    input_bytes = std::max(input_bytes, input.type().bytes());
    input_count += input.type().count();
  }
  if (output.count() > std::max(kMaxFoldedCount, input_count)) return false;
  return !inputs.empty() && output.bytes() <= std::max(kMaxFoldedGrowth, 4 * input_bytes);
}

/// Names a primitive that is used on weights, with all its parameters. None of those can fail. Empty for the others.
std::string recipe_of(const Primitive& op) {
  std::string recipe(name_of(op));
  if (const auto* turn = std::get_if<Transpose>(&op))
    return recipe + to_string(Shape(turn->permutation.begin(), turn->permutation.end()));
  if (const auto* part = std::get_if<Slice>(&op)) return recipe + to_string(Shape{part->axis, part->start, part->step});
  if (const auto* join = std::get_if<Concat>(&op)) return recipe + to_string(Shape{join->axis});
  if (std::holds_alternative<Broadcast>(op)) return recipe;
  const auto* pointwise = std::get_if<Pointwise>(&op);
  if (!pointwise) return {};
  for (const auto& [code, from, to, operands, literal] : pointwise->program) {
    recipe += text(" {} {} {} {} {} {} {:x};", static_cast<int>(code), name_of(from), name_of(to), operands[0],
                   operands[1], operands[2], std::bit_cast<uint32_t>(literal));
  }
  return recipe;
}

Tensor fold(const Primitive& op, std::vector<Tensor> inputs, const TensorType& output) {
  if (const auto* reshape = std::get_if<Reshape>(&op)) return inputs[0].reshaped(reshape->shape);
  std::string recipe = Tensor::may_defer(output) ? recipe_of(op) : "";
  if (recipe.empty()) return run_reference(op, std::move(inputs), output);
  return Tensor::deferred(output, std::move(recipe), std::move(inputs), [op, output](InputTensors sources) {
    return run_reference(op, {sources.begin(), sources.end()}, output);
  });
}

}  // namespace

const std::string& LayerName::text() const {
  static const std::string none;
  return text_ ? *text_ : none;
}

Node::Node(Primitive&& op, std::vector<Value> inputs, TensorType type)
    : op(std::move(op)), inputs(std::move(inputs)), type(std::move(type)) {}

Node::~Node() {
  // A long chain would overflow the stack if each node freed the next, so the last owner takes over their inputs.
  while (!inputs.empty()) {
    const Value input = std::move(inputs.back());
    inputs.pop_back();
    if (input.node_.use_count() != 1) continue;
    std::vector<Value>& orphans = const_cast<Node&>(*input.node_).inputs;
    if (inputs.empty()) std::swap(inputs, orphans);
    std::ranges::move(orphans, std::back_inserter(inputs));
    orphans.clear();
  }
}

Value constant_node(Tensor value) {
  TensorType type = value.type();
  if (type.rank() > kMaxRank) fail("{} has more than {} axes", to_string(type), kMaxRank);
  return Value(std::make_shared<Node>(Constant{std::move(value)}, std::vector<Value>{}, std::move(type)));
}

Value make_node(Primitive op, std::vector<Value> inputs) {
  TensorType few_types[3];
  std::vector<TensorType> many_types(inputs.size() > std::size(few_types) ? inputs.size() : 0);
  const std::span<TensorType> types(many_types.empty() ? few_types : many_types.data(), inputs.size());
  std::ranges::transform(inputs, types.begin(), &Value::type);
  TensorType type = std::visit([&](const auto& primitive) { return primitive.infer(types); }, op);
  if (type.rank() > kMaxRank) fail("{} has more than {} axes", to_string(type), kMaxRank);

  if (type.count() == 0 && !std::holds_alternative<Input>(op)) return constant_node(Tensor(type));
  const bool inputs_are_empty = std::ranges::all_of(types, [](const TensorType& input) { return input.count() == 0; });
  if (inputs_are_empty) {
    for (Value& input : inputs) input = constant_node(Tensor(input.type()));
  }
  if (should_fold(op, inputs, type)) {
    std::vector<Tensor> tensors;
    tensors.reserve(inputs.size());
    for (const Value& input : inputs) tensors.push_back(*input.constant());
    return constant_node(fold(op, std::move(tensors), type));
  }
  return Value(std::make_shared<Node>(std::move(op), std::move(inputs), std::move(type)));
}

void name_new_nodes(const Value& root, const LayerName& layer) {
  if (layer.empty() || !root->layer.empty()) return;
  SmallVector<const Node*, 16> pending;
  const auto name = [&](const Node& node) {
    if (!node.layer.empty()) return;
    node.layer = layer;
    for (const Value& input : node.inputs) {
      if (input->layer.empty()) pending.push_back(input.node());
    }
  };
  name(*root.node());
  while (!pending.empty()) {
    const Node& next = *pending.back();
    pending.pop_back();
    name(next);
  }
}

std::vector<Value> sorted_values(const Graph& graph) {
  constexpr size_t kUsualNodes = 1000;
  std::vector<Value> sorted;
  sorted.reserve(kUsualNodes);
  NodeMap<bool> seen(kUsualNodes);
  std::vector<std::pair<const Value*, size_t>> path;  // Each value with the number of its inputs that were entered.
  const auto enter = [&](const Value& value) {
    if (!std::exchange(seen[value.node()], true)) path.emplace_back(&value, 0);
  };
  for (const auto* roots : {&graph.inputs, &graph.outputs}) {
    for (const NamedValue& root : *roots) {
      enter(root.value);
      while (!path.empty()) {
        auto& [value, entered] = path.back();
        if (entered < (*value)->inputs.size()) {
          enter((*value)->inputs[entered++]);
        } else {
          sorted.push_back(*value);
          path.pop_back();
        }
      }
    }
  }
  return sorted;
}

std::vector<Tensor> run_reference(const Graph& graph, const std::vector<Tensor>& inputs, const OperandHook& hook) {
  std::unordered_map<const Node*, Tensor> results;
  for (size_t i = 0; i < graph.inputs.size(); ++i) results[graph.inputs[i].value.node()] = inputs.at(i);
  for (const Value& value : sorted_values(graph)) {
    if (results.contains(value.node())) continue;
    std::vector<Tensor> operands;
    operands.reserve(value->inputs.size());
    for (const Value& input : value->inputs) operands.push_back(results.at(input.node()));
    if (hook) hook(value, operands);
    results[value.node()] = run_reference(value->op, std::move(operands), value.type());
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const NamedValue& output : graph.outputs) outputs.push_back(results.at(output.value.node()));
  return outputs;
}

}  // namespace anyfer
