#include "operators/specialise.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "operators/scope.hpp"
#include "operators/table.hpp"
#include "operators/types.hpp"

namespace anyfer {
namespace {

/// Counts the layers of each type that has no lowering. Fails on an operator set outside our range.
void count_unsupported(const Network& network, std::map<std::string, int>& counts) {
  for (const Layer& layer : network.layers) {
    if (!find_operator(layer.type)) {
      ++counts[layer.type];
    } else if (layer.version < kOldestVersion || layer.version > kNewestVersion) {
      fail("operator set {} is not supported; export the model with one from {} to {}", layer.version, kOldestVersion,
           kNewestVersion);
    }
    for (const auto& [name, attribute] : layer.attributes) {
      if (const auto* graph = std::get_if<std::shared_ptr<const Network>>(&attribute))
        count_unsupported(**graph, counts);
    }
  }
}

Value add_checked_input(Graph& graph, const Port& port, const Shape& shape) {
  check_port_type(port.type.dtype);
  const auto fits = [](int64_t declared, int64_t given) { return declared == kUnknownDim || declared == given; };
  if (!std::ranges::equal(port.type.shape, shape, fits)) {
    fail("the shape {} does not fit the model's {}", to_string(shape), to_string(port.type.shape));
  }
  return add_input(graph, port.name, {port.type.dtype, shape});
}

Value as_declared(const Value& value, const Port& port) {
  check_port_type(port.type.dtype);
  if (value.dtype() != (is_float(port.type.dtype) ? DType::f32 : port.type.dtype)) {
    fail("it is declared as {}, but computed as {}", name_of(port.type.dtype), name_of(value.dtype()));
  }
  Value result = cast(value, port.type.dtype);
  name_new_nodes(result, port.name);
  return result;
}

}  // namespace

void check_operators(const Network& network) {
  std::map<std::string, int> counts;
  count_unsupported(network, counts);
  std::string list;
  for (const auto& [type, count] : counts) {
    const std::string quoted = text("{:?}", type);  // Escaped, so that the message stays one line.
    list += (list.empty() ? "" : ", ") + quoted.substr(1, quoted.size() - 2);
    if (count > 1) list += text(" ({} nodes)", count);
  }
  if (!counts.empty()) fail("unsupported operator{}: {}", counts.size() > 1 ? "s" : "", list);
}

Graph specialise(const Network& network, const std::vector<Shape>& input_shapes) {
  check_operators(network);
  if (input_shapes.size() != network.inputs.size()) {
    fail("the model has {} inputs, but {} shapes were given", network.inputs.size(), input_shapes.size());
  }
  Graph graph;
  Scope scope(network);
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const Port& port = network.inputs[i];
    in_context(text("input {:?}", port.name),
               [&] { scope.define(port.name, add_checked_input(graph, port, input_shapes[i])); });
  }
  const std::vector<Value> outputs = scope.lower();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = network.outputs[i];
    in_context(text("output {:?}", port.name),
               [&] { graph.outputs.push_back({port.name, as_declared(outputs[i], port)}); });
  }
  return graph;
}

}  // namespace anyfer
