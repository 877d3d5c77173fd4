#include "operators/segment.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "operators/specialise.hpp"
#include "operators/types.hpp"

namespace anyfer {
namespace {

Value add_checked_input(Graph& graph, const Port& port, const Shape& shape) {
  check_port_type(port.type.dtype);
  const auto fits = [](int64_t declared, int64_t given) { return declared == kUnknownDim || declared == given; };
  if (!std::ranges::equal(port.type.shape, shape, fits)) {
    fail("the shape {} does not fit the model's {}", to_string(shape), to_string(port.type.shape));
  }
  return add_input(graph, port.name, {port.type.dtype, shape});
}

Value as_declared(const Value& value, const Port& port) {
  if (!value) fail("it is never computed");
  check_port_type(port.type.dtype);
  if (value.dtype() != (is_float(port.type.dtype) ? DType::f32 : port.type.dtype)) {
    fail("it is declared as {}, but computed as {}", name_of(port.type.dtype), name_of(value.dtype()));
  }
  Value result = cast(value, port.type.dtype);
  name_new_nodes(result, port.name);
  return result;
}

/// Visits the names of all that the layer reads, in its branches too.
void for_each_read(const Layer& layer, const std::function<void(const std::string&)>& visit) {
  std::ranges::for_each(layer.inputs, std::cref(visit));
  for (const auto& [name, attribute] : layer.attributes) {
    const auto* branch = std::get_if<std::shared_ptr<const Network>>(&attribute);
    if (!branch) continue;
    for (const Layer& inner : (*branch)->layers) for_each_read(inner, visit);
    for (const Port& output : (*branch)->outputs) visit(output.name);
  }
}

void drop_unread_inputs(Graph& graph) {
  std::unordered_set<const Node*> read;
  for (const Value& value : sorted_values({.outputs = graph.outputs})) read.insert(value.node());
  std::erase_if(graph.inputs, [&](const NamedValue& input) { return !read.contains(input.value.node()); });
}

}  // namespace

Segment::Segment(const Network& network, const std::vector<Shape>& input_shapes)
    : network_(std::shared_ptr<void>(), &network) {
  check_operators(network);
  if (input_shapes.size() != network.inputs.size()) {
    fail("the model has {} inputs, but {} shapes were given", network.inputs.size(), input_shapes.size());
  }
  Scope scope;
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const Port& port = network.inputs[i];
    in_context(text("input {:?}", port.name),
               [&] { scope.give(port.name, add_checked_input(graph_, port, input_shapes[i])); });
  }
  scope.enter(*network_);
  finish(scope);
}

Segment::Segment(Subgraph body, InputTypes input_types) : network_(std::move(body)), is_body_(true) {
  Scope scope;
  for (size_t i = 0; i < input_types.size(); ++i) {
    const std::string& name = network_->inputs.at(i).name;
    scope.give(name, add_input(graph_, name, input_types[i]));
  }
  scope.enter(*network_);
  finish(scope);
}

Segment::Segment(const Segment& previous, const TensorsByName& known)
    : network_(previous.network_), is_body_(previous.is_body_), channels_last_(previous.channels_last_) {
  Scope scope(previous.remainder_, previous.carried_.size() + previous.carried_constants_.size());
  for (const auto& [name, value] : previous.carried_constants_) {
    if (!scope.find(*name)) scope.give(*name, value);
  }
  const auto give_input = [&](const std::string& name, const TensorType& type) {
    scope.give(name, type.count() == 0 ? constant(Tensor(type)) : add_input(graph_, name, type));
  };
  for (const auto& [name, value] : previous.carried_) {
    if (previous.remainder_.deciding.contains(name)) {
      scope.give(name, constant(known.at(name)));
    } else if (channels_last_.contains(name)) {
      const Value image = transpose(add_input(graph_, name, transpose(value, {0, 2, 3, 1}).type()), {0, 3, 1, 2});
      name_new_nodes(image, name);
      scope.give(name, image);
    } else {
      give_input(name, value.type());
    }
  }
  for (const HostStep& step : previous.host_steps()) {
    for (const std::string& name : step.outputs()) give_input(name, known.at(name).type());
  }
  for (const Layer* layer : previous.remainder_.layers) scope.lower(*layer);
  finish(scope);
  drop_unread_inputs(graph_);
}

void Segment::finish(const Scope& scope) {
  remainder_ = scope.remainder();
  if (!remainder_.deciding.empty() || !host_steps().empty()) return hand_over(scope);
  remainder_ = {};
  for (const Port& port : network_->outputs) {
    in_context(text("output {:?}", port.name), [&] {
      const Value value = scope.find(port.name);
      graph_.outputs.push_back({port.name, is_body_ && value ? value : as_declared(value, port)});
    });
  }
}

void Segment::hand_over(const Scope& scope) {
  std::set<std::string> fetched = remainder_.deciding;
  for (const HostStep& step : host_steps()) fetched.insert(step.inputs.begin(), step.inputs.end());

  std::set<std::string> on_device = fetched;
  const std::function<void(const std::string&)> carry = [&](const std::string& name) {
    Value value = scope.find(name);
    if (value && value.constant()) {
      carried_constants_.emplace_back(&name, std::move(value));
    } else if (value && carried_.try_emplace(name, value).second) {
      on_device.insert(name);
    }
  };
  for (const Layer* layer : remainder_.layers) for_each_read(*layer, carry);
  for (const Port& output : network_->outputs) carry(output.name);
  for (const std::string& name : fetched) fetched_.push_back({name, scope.find(name).type()});
  for (const std::string& name : on_device) {
    Value value = scope.find(name);
    if (value.as<Conv>()) channels_last_.insert(name);
    if (fetched.contains(name)) channels_last_.erase(name);
    if (channels_last_.contains(name)) name_new_nodes(value = transpose(value, {0, 2, 3, 1}), name);
    const bool is_there_already = value.as<Input>() && value->layer.text() == name;
    if (!is_there_already) graph_.outputs.push_back({name, value});
  }
}

void Segment::require_last() const {
  if (!is_last()) fail("{} makes a shape that depends on the data, which is not supported here", remainder_.reason);
}

void Segment::run_host_steps(TensorsByName& known, const BodyRunner& run_body) const {
  for (const HostStep& step : host_steps()) {
    std::vector<Tensor> inputs;
    inputs.reserve(step.inputs.size());
    for (const std::string& name : step.inputs) inputs.push_back(known.at(name));
    const std::vector<Tensor> results = in_context(text("node {:?} ({})", step.layer->name, step.layer->type),
                                                   [&] { return step.function(inputs, run_body); });
    const std::vector<std::string>& names = step.layer->outputs;
    if (names.size() > results.size()) fail("node {:?} ({}) has too many outputs", step.layer->name, step.layer->type);
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i].empty()) known[names[i]] = results[i];
    }
  }
}

std::string Segment::key_of(const TensorsByName& known) const {
  std::string key;
  for (const std::string& name : remainder_.deciding) {
    const std::span<const std::byte> bytes = known.at(name).bytes();
    key.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  for (const HostStep& step : host_steps()) {
    for (const std::string& name : step.outputs()) key += to_string(known.at(name).shape());
  }
  return key;
}

}  // namespace anyfer
