#include "onnx_file.hpp"

#include <onnx/schema.pb.h>

#include "import/onnx/writer.hpp"

namespace anyfer::testing {

Layer layer(const std::string& type, Names inputs, Names outputs, Attributes attributes) {
  std::string name = outputs.at(0);
  return {std::move(name), type, kTestVersion, std::move(inputs), std::move(outputs), std::move(attributes)};
}

Tensor int_tensor(const std::vector<int64_t>& values) { return Tensor::from_ints({std::ssize(values)}, values); }

void encode(const Layer& layer, onnx::schema::Node& node) {
  onnx::schema::Model model;
  encode({.layers = {layer}}, model);
  node = model.graph().node(0);
}

void encode(const Network& network, onnx::schema::Model& model) {
  if (!model.ParseFromString(onnx_bytes(network))) throw std::logic_error("the written model cannot be parsed");
}

std::string onnx_bytes(const Network& network) {
  const std::vector<std::byte> file = onnx::write_model(network);
  return {reinterpret_cast<const char*>(file.data()), file.size()};
}

}  // namespace anyfer::testing
