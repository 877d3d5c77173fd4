#include "import/tensorflow/graph.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_set>

namespace anyfer::tensorflow {
namespace {

constexpr int kMaxNesting = 64;
constexpr size_t kMaxNodes = 500'000;  ///< Functions that call functions can grow exponentially.

/// A function names an output "node:argument:index". These are the arguments that are not their operation's first.
int first_index_of(std::string_view op, std::string_view argument) {
  if (op == "TopKV2") return argument == "indices";
  if (op == "CombinedNonMaxSuppression") {
    return argument == "nmsed_boxes" ? 0 : argument == "nmsed_scores" ? 1 : argument == "nmsed_classes" ? 2 : 3;
  }
  if (op.starts_with("FusedBatchNorm")) return argument != "y";
  if (op.starts_with("NonMaxSuppression")) return argument != "selected_indices";
  return 0;
}

/// Takes ":index" off the end.
int take_index(std::string_view& tensor) {
  const size_t colon = tensor.rfind(':');
  uint16_t index = 0;
  if (colon == std::string_view::npos || std::from_chars(&tensor[colon] + 1, tensor.end(), index).ptr != tensor.end())
    return 0;
  tensor = tensor.substr(0, colon);
  return index;
}

template <class Test>
bool has_operation(const schema::Function& function, const Test& test) {
  return std::ranges::any_of(function.nodes(), [&](const schema::Node& node) { return test(node.op()); });
}

}  // namespace

std::string Edge::name() const { return index == 0 ? node->name : text("{}:{}", node->name, index); }

Edge Edge::origin() const {
  Edge edge = *this;
  for (int step = 0; step < 4 * kMaxNesting; ++step) {  // A damaged file may have a cycle.
    if (edge->op != "Identity" && edge->op != "IdentityN" && edge->op != "StopGradient") break;
    edge = edge->input(edge.index);
  }
  return edge;
}

std::optional<Tensor> Edge::constant() const {
  const Node& source = *origin().node;
  if (source.op != "Const") return std::nullopt;
  const auto added = source.added.find("value");
  return added != source.added.end() ? std::get<Tensor>(added->second)
                                     : read_tensor(source.attribute("value").tensor());
}

DType Edge::dtype() const {
  static const std::unordered_set<std::string_view> tests{"All",          "Any",       "Equal",     "Greater",
                                                          "GreaterEqual", "Less",      "LessEqual", "LogicalAnd",
                                                          "LogicalNot",   "LogicalOr", "NotEqual"};
  const auto [source, output] = origin();
  const std::string& op = source->op;
  const auto typed = [&](const char* key, DType fallback) {
    return source->attribute(key).has_type() ? element_type_of(source->attribute(key).type()) : fallback;
  };
  if (tests.contains(op)) return DType::boolean;
  if (op == "Shape" || op == "Size" || op == "Rank") return typed("out_type", DType::i32);
  if (op == "ArgMax" || op == "ArgMin" || op == "Where") return typed("output_type", DType::i64);
  if (op == "Range") return typed("Tidx", DType::i32);
  if (op.starts_with("NonMaxSuppression") || (op == "TopKV2" && output == 1) ||
      (op == "CombinedNonMaxSuppression" && output == 3)) {
    return DType::i32;
  }
  if (op == "ResizeBilinear" || op == "ResizeBicubic" || op == "Dequantize") return DType::f32;
  for (const char* key : {"DstT", "Tout", "Tparams", "dtype", "element_dtype", "T"}) {
    const schema::Value& value = source->attribute(key);
    if (value.has_type()) return element_type_of(value.type());
    if (output < value.list().type_size()) return element_type_of(value.list().type(output));
  }
  return DType::f32;
}

Edge Node::input(size_t index) const {
  if (index >= inputs.size()) fail("input {} of node {:?} is missing", index + 1, name);
  return inputs[index];
}

const schema::Value& Node::attribute(std::string_view key) const {
  const auto found = std::ranges::find(definition->attributes(), key, &schema::Node::Attribute::key);
  return found == definition->attributes().end() ? schema::Value::default_instance() : found->value();
}

Attributes Node::attributes() const {
  Attributes all = added;
  for (const schema::Node::Attribute& entry : definition->attributes()) {
    const schema::Value& value = entry.value();
    if (value.has_i() || value.has_b()) all.emplace(entry.key(), value.has_i() ? value.i() : int64_t{value.b()});
    if (value.has_f()) all.emplace(entry.key(), value.f());
    if (value.has_s()) all.emplace(entry.key(), value.s());
    if (value.list().i_size() > 0) all.emplace(entry.key(), Ints(value.list().i().begin(), value.list().i().end()));
  }
  return all;
}

void Node::become(std::string new_op, std::vector<Edge> new_inputs, Attributes new_attributes) {
  op = std::move(new_op);
  inputs = std::move(new_inputs);
  added = std::move(new_attributes);
}

/// What the names in the graph, or in one call of a function, stand for.
struct Graph::Scope {
  std::string prefix;
  std::unordered_map<std::string_view, Edge> names;  ///< Of nodes and arguments.

  Edge resolve(std::string_view tensor) const {
    std::string_view name = tensor;
    const int index = take_index(name);
    const size_t colon = std::min(name.find(':'), name.size());
    const auto found = names.find(name.substr(0, colon));
    if (found == names.end()) fail("the tensor {:?} is used but never defined", tensor);
    const auto [node, first] = found->second;
    return {node, first + index + (colon < name.size() ? first_index_of(node->op, name.substr(colon + 1)) : 0)};
  }
};

Graph::Graph(const schema::Graph& definition) {
  for (const schema::Function& function : definition.library().functions())
    functions_[function.header().name()] = &function;
  Scope scope;
  add_nodes(definition.nodes(), scope, 0);
  // So that what reads one result of a call does not depend on the others.
  for (Node& node : nodes_) {
    for (Edge& input : node.inputs) input = input->op == "IdentityN" ? input.origin() : input;
  }
}

Edge Graph::find(const std::string& tensor) const {
  std::string_view name = tensor;
  const int index = take_index(name);
  const auto found = by_name_.find(std::string(name));
  return found == by_name_.end() ? Edge() : Edge{found->second, index};
}

Node& Graph::add(std::string name, std::string op, std::vector<Edge> inputs, Attributes attributes) {
  if (nodes_.size() == kMaxNodes) fail("with its functions inlined, the graph has more than {} nodes", kMaxNodes);
  Node& node = nodes_.emplace_back(Node{nodes_.size(), std::move(name)});
  node.become(std::move(op), std::move(inputs), std::move(attributes));
  by_name_.emplace(node.name, &node);
  return node;
}

Edge Graph::add_constant(Tensor value) { return {&add("constant", "Const", {}, {{"value", std::move(value)}})}; }

void Graph::add_nodes(const google::protobuf::RepeatedPtrField<schema::Node>& definitions, Scope& scope, int depth) {
  if (depth > kMaxNesting) fail("its functions are recursive, or nested more than {} deep", kMaxNesting);
  const size_t first = nodes_.size(), end = first + definitions.size();
  for (const schema::Node& definition : definitions) {
    Node& node = add(text("{}{:.500}", scope.prefix, definition.name()), text("{:.200}", definition.op()), {});
    node.definition = &definition;
    if (!scope.names.emplace(definition.name(), Edge{&node}).second) fail("two nodes are named {:?}", node.name);
  }
  for (size_t i = first; i < end; ++i) {
    for (const std::string& input : nodes_[i].definition->inputs()) {
      if (!input.starts_with('^')) nodes_[i].inputs.push_back(scope.resolve(input));
    }
  }
  for (size_t i = first; i < end; ++i) inline_call(nodes_[i], depth + 1);
}

void Graph::inline_call(Node& call, int depth) {
  const bool is_loop = call.op == "While" || call.op == "StatelessWhile";
  const auto found = functions_.find(is_loop                                ? call.attribute("body").func().name()
                                     : call.op.ends_with("PartitionedCall") ? call.attribute("f").func().name()
                                                                            : call.op);
  if (found == functions_.end()) return;
  const schema::Function& function = *found->second;
  // A loop over the images makes one trip for a batch of one, so its body is called like a function. See rewrites.hpp.
  if (is_loop && !(has_operation(function, is_mapped_over_images) &&
                   has_operation(function, [](std::string_view op) { return op == "TensorListGetItem"; }))) {
    return;
  }
  if (std::ssize(call.inputs) != function.header().inputs_size()) {
    fail("node {:?} has {} inputs, but its function takes {}", call.name, call.inputs.size(),
         function.header().inputs_size());
  }
  Scope scope{text("{:.500}/", call.name)};
  for (size_t i = 0; i < call.inputs.size(); ++i) scope.names[function.header().inputs(i).name()] = call.inputs[i];
  add_nodes(function.nodes(), scope, depth);

  std::vector<Edge> results;
  for (const schema::Named& output : function.header().outputs()) {
    const auto result = std::ranges::find(function.results(), output.name(), &schema::Function::Result::key);
    if (result == function.results().end())
      fail("the function of node {:?} lacks the result {:?}", call.name, output.name());
    results.push_back(scope.resolve(result->value()));
  }
  const bool has_state = has_operation(function, [](std::string_view op) { return op.starts_with("Assign"); });
  call.become(has_state ? "a function that changes variables" : "IdentityN", std::move(results));
}

std::vector<Node*> ancestors_of(const std::vector<Node*>& roots, const std::function<bool(const Node&)>& is_end) {
  std::vector<Node*> found;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](Node* node) {
    if (seen.insert(node).second) found.push_back(node);
  };
  std::ranges::for_each(roots, visit);
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    if (is_end && is_end(*found[next])) continue;
    for (const Edge& input : found[next]->inputs) visit(input.node);
  }
  return found;
}

std::vector<Node*> descendants_of(const std::vector<Node*>& roots, const std::vector<Node*>& among) {
  std::unordered_map<const Node*, std::vector<Node*>> readers;
  for (Node* node : among) {
    for (const Edge& input : node->inputs) readers[input.node].push_back(node);
  }
  std::vector<Node*> found = roots;
  std::unordered_set<const Node*> seen(roots.begin(), roots.end());
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    for (Node* reader : readers[found[next]]) {
      if (seen.insert(reader).second) found.push_back(reader);
    }
  }
  return found;
}

}  // namespace anyfer::tensorflow
