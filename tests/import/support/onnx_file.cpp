#include "onnx_file.hpp"

#include <onnx/schema.pb.h>

namespace anyfer::testing {
namespace {

namespace schema = onnx::schema;

int code_of(DType dtype) {
  constexpr int kCodes[] = {1, 10, 11, 3, 2, 5, 4, 6, 12, 7, 13, 9};
  return kCodes[static_cast<int>(dtype)];
}

void encode(const Tensor& tensor, schema::Tensor& message) {
  message.set_data_type(code_of(tensor.dtype()));
  for (const int64_t dim : tensor.shape()) message.add_dims(dim);
  message.set_raw_data(std::string(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()));
}

void encode(const Port& port, schema::ValueInfo& message) {
  message.set_name(port.name);
  auto& type = *message.mutable_type()->mutable_tensor_type();
  type.set_elem_type(code_of(port.type.dtype));
  auto& shape = *type.mutable_shape();
  for (const int64_t length : port.type.shape) {
    auto& dim = *shape.add_dim();
    if (length != kUnknownDim) dim.set_dim_value(length);
  }
}

void encode(const Network& network, schema::Graph& graph) {
  for (const Port& port : network.inputs) encode(port, *graph.add_input());
  for (const Port& port : network.outputs) encode(port, *graph.add_output());
  for (const Layer& step : network.layers) testing::encode(step, *graph.add_node());
  for (const auto& [name, tensor] : network.constants) {
    schema::Tensor& message = *graph.add_initializer();
    message.set_name(name);
    encode(tensor, message);
  }
}

void encode(const Attribute& value, schema::Attribute& message) {
  constexpr int kTypes[] = {2, 1, 3, 4, 7, 6, 8, 5};
  message.set_type(kTypes[value.index()]);
  if (const auto* number = std::get_if<int64_t>(&value)) message.set_i(*number);
  if (const auto* number = std::get_if<float>(&value)) message.set_f(*number);
  if (const auto* word = std::get_if<std::string>(&value)) message.set_s(*word);
  if (const auto* tensor = std::get_if<Tensor>(&value)) encode(*tensor, *message.mutable_t());
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value))
    message.mutable_ints()->Add(list->begin(), list->end());
  if (const auto* graph = std::get_if<std::shared_ptr<const Network>>(&value)) encode(**graph, *message.mutable_g());
}

}  // namespace

Layer layer(const std::string& type, Names inputs, Names outputs, Attributes attributes) {
  std::string name = outputs.at(0);
  return {std::move(name), type, kTestVersion, std::move(inputs), std::move(outputs), std::move(attributes)};
}

Tensor int_tensor(const std::vector<int64_t>& values) { return Tensor::from_ints({std::ssize(values)}, values); }

void encode(const Layer& layer, schema::Node& node) {
  node.set_name(layer.name);
  node.set_op_type(layer.type);
  for (const std::string& name : layer.inputs) node.add_input(name);
  for (const std::string& name : layer.outputs) node.add_output(name);
  for (const auto& [name, value] : layer.attributes) {
    schema::Attribute& attribute = *node.add_attribute();
    attribute.set_name(name);
    encode(value, attribute);
  }
}

void encode(const Network& network, schema::Model& model) {
  encode(network, *model.mutable_graph());
  model.add_opset_import()->set_version(kTestVersion);
  for (const auto& [key, value] : network.metadata) {
    schema::Entry& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
}

std::string onnx_bytes(const Network& network) {
  schema::Model model;
  encode(network, model);
  return "\x08\x0a" + model.SerializeAsString();  // The IR version, which our schema leaves out.
}

}  // namespace anyfer::testing
