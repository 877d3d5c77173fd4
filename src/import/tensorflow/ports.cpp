#include "import/tensorflow/ports.hpp"

#include <algorithm>
#include <set>

namespace anyfer::tensorflow {
namespace {

/// The tensors that no node reads, of all that are computed from a placeholder.
std::vector<NamedEdge> loose_ends(Graph& graph) {
  std::vector<Node*> all, placeholders;
  std::set<std::string_view> read;
  for (Node& node : graph.nodes()) {
    all.push_back(&node);
    if (node.op == "Placeholder") placeholders.push_back(&node);
    for (const Edge& input : node.inputs) read.insert(input->name);
    // The definition also has control inputs, which read assertions, and the calls that inlining has bypassed.
    for (const std::string_view input : node.definition->inputs()) {
      read.insert(input.substr(0, input.find(':')).substr(input.starts_with('^')));
    }
  }
  std::vector<Node*> varying = descendants_of(placeholders, all);
  std::ranges::sort(varying, {}, &Node::number);
  std::vector<NamedEdge> ends;
  for (Node* node : varying) {
    const bool is_inlined = node->name != node->definition->name();
    const bool gives_nothing = node->op == "Placeholder" || node->op == "Assert" || node->op.ends_with("Summary");
    if (!read.contains(node->name) && !is_inlined && !gives_nothing) ends.push_back({node->name, {node}});
  }
  return ends;
}

/// A rank that is recorded nowhere is taken to be an image's.
Shape recorded_shape(const Edge& edge, const std::string& name, const Cut& cut,
                     const schema::Shape* declared = nullptr) {
  const auto& shapes = edge->attribute("_output_shapes").list().shape();
  const schema::Value& own = edge->attribute("shape");
  // Early versions wrote an unknown shape as that of a scalar.
  const bool is_own_known =
      own.has_shape() && !own.shape().unknown_rank() && (!own.shape().dims().empty() || !cut.shapes.contains(name));
  if (declared && !declared->unknown_rank()) return shape_of(*declared);
  if (is_own_known) return shape_of(own.shape());
  if (edge.index < shapes.size() && !shapes[edge.index].unknown_rank()) return shape_of(shapes[edge.index]);
  return Shape(cut.shapes.contains(name) ? cut.shapes.at(name).size() : 4, kUnknownDim);
}

}  // namespace

Ports::Ports(Graph& graph, const schema::Signature& signature, const Cut& cut)
    : graph_(graph), signature_(signature), cut_(cut) {
  for (const std::string& name : cut.outputs) outputs_.push_back({name, find(name, signature.outputs())});
  if (outputs_.empty()) {
    for (const schema::Signature::Port& port : signature.outputs())
      outputs_.push_back({port.key(), find(port.key(), signature.outputs())});
    std::ranges::sort(outputs_, {}, &NamedEdge::name);
  }
  if (outputs_.empty()) outputs_ = loose_ends(graph);
  for (NamedEdge& output : outputs_) output.edge = output.edge->op == "IdentityN" ? output.edge.origin() : output.edge;
  for (const std::string& name : cut.inputs) cut_at(name);
}

Edge Ports::find(const std::string& name,
                 const google::protobuf::RepeatedPtrField<schema::Signature::Port>& ports) const {
  const auto port = std::ranges::find(ports, name, &schema::Signature::Port::key);
  const Edge edge = graph_.find(port == ports.end() ? name : port->value().name());
  if (edge.node) return edge;
  // Inlining puts the names of the calls before those that users know.
  for (const Node& node : graph_.nodes()) {
    if (node.name.ends_with("/" + name)) fail("there is no tensor {:?}; did you mean {:?}?", name, node.name);
  }
  fail("there is no tensor {:?}", name);
}

void Ports::cut_at(const std::string& name) {
  Edge edge = find(name, signature_.inputs());
  if (edge->op == "IdentityN") edge = edge.origin();
  const Edge placeholder{&graph_.add(name, "Placeholder", {})};
  cut_inputs_[placeholder.node] = {
      name, {in_context(text("input {:?}", name), [&] { return edge.dtype(); }), recorded_shape(edge, name, cut_)}};
  for (Node& node : graph_.nodes()) std::ranges::replace(node.inputs, edge, placeholder);
  for (NamedEdge& output : outputs_) output.edge = output.edge == edge ? placeholder : output.edge;
}

Input Ports::input_at(Node& placeholder) const {
  if (cut_inputs_.contains(&placeholder)) return cut_inputs_.at(&placeholder);
  const Edge edge{&placeholder};
  for (const schema::Signature::Port& port : signature_.inputs()) {
    if (graph_.find(port.value().name()) != edge) continue;
    return {port.key(),
            {edge.dtype(),
             recorded_shape(edge, port.key(), cut_, port.value().has_shape() ? &port.value().shape() : nullptr)}};
  }
  return {placeholder.name, {edge.dtype(), recorded_shape(edge, placeholder.name, cut_)}};
}

Shape Ports::declared_shape(const std::string& output) const {
  const auto port = std::ranges::find(signature_.outputs(), output, &schema::Signature::Port::key);
  const bool is_usable = port != signature_.outputs().end() && port->value().shape().dims_size() <= kMaxRank;
  return is_usable ? shape_of(port->value().shape()) : Shape();
}

const schema::MetaGraph& graph_to_serve(const schema::SavedModel& model) {
  const auto serves = [](const schema::MetaGraph& graph) {
    return std::ranges::count(graph.info().tags(), "serve") > 0;
  };
  const auto found = std::ranges::find_if(model.meta_graphs(), serves);
  return found == model.meta_graphs().end() ? model.meta_graphs(0) : *found;
}

const schema::Signature& signature_to_serve(const schema::MetaGraph& graph, const Cut& cut) {
  std::vector<const schema::Signature*> candidates;
  std::string list;
  for (const schema::MetaGraph::NamedSignature& entry : graph.signatures()) {
    if (entry.key() == "serving_default") return entry.value();
    if (entry.key().starts_with("__")) continue;  // TensorFlow's own.
    candidates.push_back(&entry.value());
    list += text("{}{:?} gives", list.empty() ? "" : ", ", entry.key());
    for (const schema::Signature::Port& port : entry.value().outputs()) list += text(" {:?}", port.value().name());
  }
  if (candidates.size() == 1) return *candidates[0];
  if (!cut.outputs.empty()) return schema::Signature::default_instance();
  if (candidates.empty()) fail("this SavedModel has no signature; save it with one, as Keras' model.export() does");
  fail("this SavedModel has no signature \"serving_default\"; choose with --outputs: {:.1000}", list);
}

}  // namespace anyfer::tensorflow
