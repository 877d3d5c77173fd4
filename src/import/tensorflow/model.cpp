#include "import/tensorflow/model.hpp"

#include <algorithm>

#include "import/dependency_order.hpp"
#include "import/tensorflow/checkpoint.hpp"
#include "import/tensorflow/object_detection.hpp"
#include "import/tensorflow/obstacles.hpp"
#include "import/tensorflow/operation.hpp"
#include "import/tensorflow/ports.hpp"
#include "import/tensorflow/rewrites.hpp"
#include "import/ultralytics.hpp"

namespace anyfer::tensorflow {
namespace {

bool is_variable(const Node& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

bool is_known(const Node& node) {
  return node.op == "Placeholder" || node.op == "Const" || is_variable(node) || is_supported(node.op);
}

/// A SavedModel's own graph says which key of the checkpoint each variable is restored from.
std::map<const Node*, std::string> checkpoint_keys(Graph& graph) {
  std::map<const Node*, std::string> keys;
  for (const Node& node : graph.nodes()) {
    if (node.op != "AssignVariableOp" && node.op != "Assign") continue;
    const Edge restored = node.input(1).origin();
    if (restored->op != "RestoreV2") continue;
    const auto& names = restored->input(1).origin()->attribute("value").tensor().strings();
    if (restored.index < names.size()) keys[node.input(0).origin().node] = names[restored.index];
  }
  return keys;
}

class ModelReader {
 public:
  /// `companions` is null for a frozen graph.
  ModelReader(const schema::Graph& definition, const schema::Signature& signature, const Companions* companions,
              const Cut& cut, size_t file_bytes)
      : graph_(definition),
        keys_(checkpoint_keys(graph_)),
        ports_(graph_, signature, cut),
        companions_(companions),
        allowance_((size_t{512} << 20) + 16 * file_bytes) {
    takes_one_image_ = unroll_loops_over_images(graph_);
    restore_dilations(graph_);
    net_.metadata() = replace_postprocessing(graph_, ports_.outputs(), !cut.outputs.empty());
  }

  Network read() {
    refuse_obstacles(ports_.outputs(), is_known);
    std::vector<size_t> ends;
    for (const NamedEdge& output : ports_.outputs()) ends.push_back(output.edge->number);
    const std::vector<size_t> order = dependency_order(
        ends, [&](size_t number) { return nodes_read_by(graph_.nodes()[number]); },
        [&](size_t number) { return graph_.nodes()[number].name; });
    for (const size_t number : order) {
      Node& node = graph_.nodes()[number];
      net_.begin_node(node.name);
      tensors_[&node] = in_context(text("node {:?} ({})", node.name, node.op), [&] { return translate_node(node); });
    }
    for (const auto& [name, edge] : ports_.outputs()) {
      in_context(text("output {:?}", name),
                 [&] { net_.add_output(name, tensor_at(edge), {type_at(edge), ports_.declared_shape(name)}); });
    }
    return net_.finish();
  }

 private:
  static std::vector<size_t> nodes_read_by(const Node& node) {
    std::vector<size_t> numbers;
    numbers.reserve(node.inputs.size());
    for (const Edge& input : node.inputs) numbers.push_back(input->number);
    return numbers;
  }

  const Name& tensor_at(const Edge& edge) const {
    const Names& names = tensors_.at(edge.node);
    if (edge.index >= std::ssize(names)) fail("output {} of node {:?} is not supported", edge.index, edge->name);
    return names[edge.index];
  }

  DType type_at(const Edge& edge) const {
    const Edge source = edge.origin();
    return source->op == "Placeholder" ? ports_.input_at(*source.node).type.dtype : source.dtype();
  }

  Names translate_node(Node& node) {
    if (node.op == "Placeholder") return {add_input(node)};
    if (node.op == "Const") return {add_constant(Edge{&node}.constant().value())};
    if (is_variable(node)) return {add_variable(node)};
    Operation operation{net_, {}, node.attributes()};
    for (const Edge& input : node.inputs) operation.inputs.push_back(tensor_at(input));
    if (!node.op.starts_with("Identity")) operation.dtype = Edge{&node}.dtype();
    return translate(node.op, operation);
  }

  Name add_input(Node& placeholder) {
    auto [name, type] = ports_.input_at(placeholder);
    if (takes_one_image_ && type.rank() == 4 && type.shape[0] == kUnknownDim) type.shape[0] = 1;
    return net_.add_input(name, type);
  }

  /// A constant may be one value repeated, and a function's are made for every call.
  Name add_constant(Tensor value) {
    if (value.bytes().size() > allowance_) fail("the constants are far larger than the file");
    allowance_ -= value.bytes().size();
    return net_.constant(std::move(value));
  }

  Name add_variable(const Node& node) {
    if (!companions_)
      fail("this graph is not frozen, so it lacks its variables' values; give the SavedModel, or freeze it");
    if (!checkpoint_) checkpoint_.emplace(*companions_);
    if (!keys_.contains(&node)) fail("the model does not say how to restore this variable");
    Name& name = variables_[keys_.at(&node)];
    if (name.empty()) name = net_.constant(checkpoint_->read(keys_.at(&node)));
    return name;
  }

  Graph graph_;
  std::map<const Node*, std::string> keys_;
  Ports ports_;
  const Companions* companions_;
  size_t allowance_;
  bool takes_one_image_ = false;
  std::optional<Checkpoint> checkpoint_;
  NetworkBuilder net_;
  std::unordered_map<const Node*, Names> tensors_;
  std::map<std::string, Name> variables_;
};

}  // namespace

std::optional<Network> read_model(std::string_view content, const Companions& companions, const Cut& cut) {
  if (content.starts_with('\x0a')) {  // Field 1 is a node here, and a number in a SavedModel and in ONNX.
    schema::Graph graph;
    const auto lacks_op = [](const schema::Node& node) { return node.op().empty(); };
    if (!graph.ParseFromArray(content.data(), content.size()) || std::ranges::any_of(graph.nodes(), lacks_op))
      return std::nullopt;
    return ModelReader(graph, schema::Signature::default_instance(), nullptr, cut, content.size()).read();
  }
  schema::SavedModel model;
  if (!model.ParseFromArray(content.data(), content.size()) || model.meta_graphs().empty()) return std::nullopt;
  const schema::MetaGraph& served = graph_to_serve(model);
  if (served.graph().nodes().empty()) return std::nullopt;
  Network network =
      ModelReader(served.graph(), signature_to_serve(served, cut), &companions, cut, content.size()).read();
  network.metadata.merge(read_ultralytics_metadata(companions));
  return network;
}

}  // namespace anyfer::tensorflow
