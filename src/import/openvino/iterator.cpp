#include "import/openvino/iterator.hpp"

#include <algorithm>

#include "import/compositions.hpp"

namespace anyfer::openvino {
namespace {

constexpr int64_t kMaxSteps = 4096;

/// An element of <port_map> or <back_edges>, for its checked attributes.
Node rule_of(const pugi::xml_node& element, NetworkBuilder& net) {
  Node rule{net};
  for (const pugi::xml_attribute& entry : element.attributes()) rule.data[entry.name()] = entry.value();
  return rule;
}

/// The place of each port in <input> or <output>, by its id.
std::map<int64_t, size_t> places_of(const pugi::xml_node& ports) {
  std::map<int64_t, size_t> places;
  for (const pugi::xml_node& port : ports.children("port")) {
    if (!places.emplace(port.attribute("id").as_llong(), places.size()).second) fail("two ports have the same id");
  }
  return places;
}

template <class T>
const T& named_by(const Node& rule, const std::string& name, const std::map<int64_t, T>& choices) {
  const auto found = choices.find(rule.integer(name));
  if (found == choices.end()) fail("{} = {} names no port or layer of the right kind", name, rule.integer(name));
  return found->second;
}

/// Only a walk over a whole axis is taken: OpenVINO's shapes include any other `end`, and its CPU plugin does not.
bool walks_backwards(const Node& rule) {
  const int64_t part = rule.count("part_size", kMaxElements, 1), stride = rule.integer("stride", 1);
  if (stride != part && stride != -part) fail("stride = {} with part_size = {} is not supported", stride, part);
  const int64_t start = rule.integer("start", 0), end = rule.integer("end", -1);
  if (start != (stride < 0 ? -1 : 0) || end != (stride < 0 ? 0 : -1)) {
    fail("start = {} and end = {} with stride = {} are not supported, only a whole axis", start, end, stride);
  }
  return stride < 0;
}

/// What each step gets of an input. The sizes are listed, so that an input of another length is an error.
Names parts_of(const Node& node, size_t input, const Node& rule) {
  const bool backwards = walks_backwards(rule);
  const int64_t axis = rule.integer("axis"), part = rule.integer("part_size", 1);
  const int64_t length = node.input_length(input, axis), steps = length / part;
  if (length % part != 0) fail("part_size = {} does not divide the length {}", part, length);
  if (steps > kMaxSteps) fail("it has {} steps, where up to {} are supported", steps, kMaxSteps);
  Names parts = node.net.add_with_outputs(steps, "Split", {node.input(input), node.net.ints(Ints(steps, part))},
                                          {{"axis", axis}});
  if (backwards) std::ranges::reverse(parts);
  return parts;
}

}  // namespace

Names unroll_iterator(const pugi::xml_node& layer, const Node& node,
                      const std::function<BodyTensors(const BodyTensors&)>& run_body) {
  const pugi::xml_node port_map = layer.child("port_map");
  const auto inputs = places_of(layer.child("input")), outputs = places_of(layer.child("output"));
  BodyTensors parameters;
  std::map<int64_t, Names> sliced;
  for (const pugi::xml_node& element : port_map.children("input")) {
    const Node rule = rule_of(element, node.net);
    const size_t input = named_by(rule, "external_port_id", inputs);
    const int64_t id = rule.integer("internal_layer_id");
    if (!parameters.emplace(id, node.input(input)).second) fail("layer {} of the body is given two inputs", id);
    if (rule.has("axis")) sliced[id] = parts_of(node, input, rule);
  }
  if (sliced.empty()) fail("no input has an axis to walk along, which is not supported");

  std::vector<BodyTensors> results(sliced.begin()->second.size());
  for (size_t step = 0; step < results.size(); ++step) {
    for (const auto& [id, parts] : sliced) {
      if (parts.size() != results.size()) fail("its inputs have {} and {} steps", results.size(), parts.size());
      parameters[id] = parts[step];
    }
    results[step] = run_body(parameters);
    for (const pugi::xml_node& element : layer.child("back_edges").children("edge")) {
      const Node rule = rule_of(element, node.net);
      named_by(rule, "to-layer", parameters);
      parameters[rule.integer("to-layer")] = named_by(rule, "from-layer", results[step]);
    }
  }

  Names names(outputs.size());
  for (const pugi::xml_node& element : port_map.children("output")) {
    const Node rule = rule_of(element, node.net);
    Names parts;
    for (const BodyTensors& step : results) parts.push_back(named_by(rule, "internal_layer_id", step));
    if (rule.has("axis") && walks_backwards(rule)) std::ranges::reverse(parts);
    names[named_by(rule, "external_port_id", outputs)] =
        rule.has("axis") ? concatenate(node.net, parts, rule.integer("axis")) : parts.back();
  }
  return names;
}

}  // namespace anyfer::openvino
