#include "import/onnx/writer.hpp"

#include <onnx/schema.pb.h>

#include <algorithm>
#include <climits>
#include <set>

#include "core/error.hpp"
#include "graph/element_codes.hpp"

namespace anyfer::onnx {
namespace {

constexpr int kUsualOperatorSet = 17;  ///< For a network that has no standard layer.

/// The oldest that has the operator set, so that as many tools as can read the file. It is never below 7, as before 4
/// every constant would have to be an input too.
int format_version(int operator_set) {
  constexpr int kFirstSets[] = {15, 19, 21, 23, 24, 25};
  return 7 + std::ranges::count_if(kFirstSets, [&](int first) { return operator_set >= first; });
}

void write_tensor(const Tensor& tensor, schema::Tensor& message) {
  message.set_data_type(element_code(tensor.dtype()));
  message.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  message.set_raw_data(std::string(tensor.values<char>().data(), tensor.bytes().size()));
}

void write_type(const TensorType& type, schema::ValueInfo& message) {
  auto& declared = *message.mutable_type()->mutable_tensor_type();
  declared.set_elem_type(element_code(type.dtype));
  auto& shape = *declared.mutable_shape();
  for (const int64_t length : type.shape) {
    auto& dim = *shape.add_dim();
    if (length != kUnknownDim) dim.set_dim_value(length);
  }
}

class ModelWriter {
 public:
  /// The ports of a subgraph have only their names.
  void write_graph(const Network& network, schema::Graph& graph, bool is_subgraph) {
    graph.set_name(is_subgraph ? "branch" : "network");
    const auto write_port = [&](const Port& port, schema::ValueInfo& message) {
      message.set_name(port.name);
      if (!is_subgraph) write_type(port.type, message);
    };
    for (const Port& port : network.inputs) write_port(port, *graph.add_input());
    for (const Port& port : network.outputs) write_port(port, *graph.add_output());
    for (const auto& [name, tensor] : network.constants) {
      schema::Tensor& message = *graph.add_initializer();
      message.set_name(name);
      write_tensor(tensor, message);
    }
    for (const Layer& layer : network.layers) write_layer(layer, *graph.add_node());
  }

  std::map<std::string, int> versions;  ///< Of the operator sets met, by domain.

 private:
  void write_layer(const Layer& layer, schema::Node& node) {
    const size_t dot = layer.type.rfind('.');
    const std::string domain = dot == std::string::npos ? "" : layer.type.substr(0, dot);
    if (const int version = versions.try_emplace(domain, layer.version).first->second; version != layer.version) {
      fail("its layers mix the operator sets {} and {}, which one ONNX graph cannot", version, layer.version);
    }
    if (names_.insert(layer.name).second) node.set_name(layer.name);  // Other tools refuse a name that comes twice.
    if (!domain.empty()) node.set_domain(domain);
    node.set_op_type(layer.type.substr(dot + 1));
    node.mutable_input()->Add(layer.inputs.begin(), layer.inputs.end());
    node.mutable_output()->Add(layer.outputs.begin(), layer.outputs.end());
    for (const auto& [name, value] : layer.attributes) {
      schema::Attribute& attribute = *node.add_attribute();
      attribute.set_name(name);
      write_attribute(value, attribute);
    }
  }

  void write_attribute(const Attribute& value, schema::Attribute& message) {
    constexpr int kTypes[] = {2, 1, 3, 4, 7, 6, 8, 5};  // In the order of the variant.
    message.set_type(kTypes[value.index()]);
    const auto add = [](auto* field, const auto& list) { field->Add(list.begin(), list.end()); };
    if (const auto* number = std::get_if<int64_t>(&value)) message.set_i(*number);
    if (const auto* number = std::get_if<float>(&value)) message.set_f(*number);
    if (const auto* word = std::get_if<std::string>(&value)) message.set_s(*word);
    if (const auto* tensor = std::get_if<Tensor>(&value)) write_tensor(*tensor, *message.mutable_t());
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) add(message.mutable_ints(), *list);
    if (const auto* list = std::get_if<std::vector<float>>(&value)) add(message.mutable_floats(), *list);
    if (const auto* list = std::get_if<std::vector<std::string>>(&value)) add(message.mutable_strings(), *list);
    if (const auto* graph = std::get_if<std::shared_ptr<const Network>>(&value)) {
      write_graph(**graph, *message.mutable_g(), true);
    }
  }

  std::set<std::string> names_;
};

}  // namespace

std::vector<std::byte> write_model(const Network& network) {
  schema::Model model;
  ModelWriter writer;
  writer.write_graph(network, *model.mutable_graph(), false);
  model.set_ir_version(format_version(writer.versions.try_emplace("", kUsualOperatorSet).first->second));
  for (const auto& [domain, version] : writer.versions) {
    schema::OperatorSet& set = *model.add_opset_import();
    set.set_domain(domain);
    set.set_version(version);
  }
  for (const auto& [key, value] : network.metadata) {
    schema::Entry& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (model.ByteSizeLong() > INT_MAX) fail("it is larger than the 2 GiB that ONNX allows");
  std::vector<std::byte> file(model.ByteSizeLong());
  if (!model.SerializeToArray(file.data(), file.size())) fail("it cannot be written as ONNX");
  return file;
}

}  // namespace anyfer::onnx
