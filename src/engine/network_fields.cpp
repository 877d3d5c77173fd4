#include "engine/network_fields.hpp"

#include <algorithm>

#include "graph/element_codes.hpp"
#include "import/layer_order.hpp"

namespace anyfer {
namespace {

constexpr int kMaxNesting = 64;

/// ONNX's numbers, like those of the element types.
enum class AttributeKind : uint8_t { invalid, real, integer, string, tensor, graph, reals, integers, strings };

uint8_t code_of(DType dtype) {
  for (const uint8_t code : {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}) {
    if (element_type(code) == dtype) return code;
  }
  fail("an engine file cannot hold the element type {}", name_of(dtype));
}

struct NetworkWriter {
  FieldWriter& graph;
  std::vector<Bytes>& weights;

  void type(const TensorType& type) {
    graph.number<uint8_t>(code_of(type.dtype));
    graph.numbers(type.shape);
  }

  void tensor(const Tensor& tensor) {
    type(tensor.type());
    weights.push_back(tensor.bytes());
  }

  void ports(const std::vector<Port>& ports) {
    graph.list(ports, [&](const Port& port) {
      graph.string(port.name);
      type(port.type);
    });
  }

  FieldWriter& begin(AttributeKind kind) {
    graph.number<AttributeKind>(kind);
    return graph;
  }

  void attribute(float value) { begin(AttributeKind::real).number<float>(value); }
  void attribute(int64_t value) { begin(AttributeKind::integer).number<int64_t>(value); }
  void attribute(const std::string& value) { begin(AttributeKind::string).string(value); }
  void attribute(const std::vector<float>& values) { begin(AttributeKind::reals).numbers(values); }
  void attribute(const std::vector<int64_t>& values) { begin(AttributeKind::integers).numbers(values); }
  void attribute(const std::vector<std::string>& values) { begin(AttributeKind::strings).strings(values); }

  void attribute(const Tensor& value) {
    begin(AttributeKind::tensor);
    tensor(value);
  }

  void attribute(const std::shared_ptr<const Network>& value) {
    begin(AttributeKind::graph);
    network(*value);
  }

  void layer(const Layer& layer) {
    graph.string(layer.name);
    graph.string(layer.type);
    graph.number<int32_t>(layer.version);
    graph.strings(layer.inputs);
    graph.strings(layer.outputs);
    graph.list(layer.attributes, [&](const auto& named) {
      graph.string(named.first);
      std::visit([&](const auto& value) { attribute(value); }, named.second);
    });
  }

  void network(const Network& network) {
    ports(network.inputs);
    ports(network.outputs);
    graph.list(network.constants, [&](const auto& named) {
      graph.string(named.first);
      tensor(named.second);
    });
    graph.list(network.layers, [&](const Layer& each) { layer(each); });
  }
};

/// The items of a braced list are evaluated in their order, which is what reads the fields in theirs.
struct NetworkReader {
  FieldReader &graph, &weights;
  const TensorMaker& make_tensor;

  TensorType type() {
    TensorType type{element_type(graph.number<uint8_t>()), graph.numbers<int64_t>()};
    if (std::ranges::any_of(type.shape, [](int64_t dim) { return dim < kUnknownDim; })) fail("a dimension is negative");
    return type;
  }

  Tensor tensor() {
    const TensorType found = type();
    return make_tensor(found, weights.raw(found.bytes()));
  }

  std::vector<Port> ports() {
    std::vector<Port> ports;
    graph.list([&] { ports.push_back({graph.string(), type()}); });
    return ports;
  }

  Attribute attribute(int depth) {
    const auto kind = graph.number<AttributeKind>();
    // clang-format off
    switch (kind) {
      case AttributeKind::real: return graph.number<float>();
      case AttributeKind::integer: return graph.number<int64_t>();
      case AttributeKind::string: return graph.string();
      case AttributeKind::tensor: return tensor();
      case AttributeKind::graph: return std::make_shared<const Network>(network(depth + 1));
      case AttributeKind::reals: return graph.numbers<float>();
      case AttributeKind::integers: return graph.numbers<int64_t>();
      case AttributeKind::strings: return graph.strings();
      case AttributeKind::invalid: break;
    }
    // clang-format on
    fail("an attribute is of the unknown kind {}", static_cast<int>(kind));
  }

  Layer layer(int depth) {
    Layer layer{graph.string(), graph.string(), graph.number<int32_t>(), graph.strings(), graph.strings()};
    graph.list([&] { layer.attributes.insert({graph.string(), attribute(depth)}); });
    return layer;
  }

  Network network(int depth) {
    if (depth > kMaxNesting) fail("subgraphs are nested more than {} deep", kMaxNesting);
    Network network{.inputs = ports(), .outputs = ports()};
    graph.list([&] { network.constants.insert({graph.string(), tensor()}); });
    graph.list([&] { network.layers.push_back(layer(depth)); });
    return network;
  }
};

}  // namespace

void write_network(const Network& network, FieldWriter& graph, std::vector<Bytes>& weights) {
  NetworkWriter{graph, weights}.network(network);
}

Network read_network(FieldReader& graph, FieldReader& weights, const TensorMaker& make_tensor) {
  Network network = NetworkReader{graph, weights, make_tensor}.network(0);
  if (network.outputs.empty()) fail("the model has no outputs");
  order_layers(network);
  return network;
}

}  // namespace anyfer
