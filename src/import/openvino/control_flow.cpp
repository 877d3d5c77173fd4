#include "import/openvino/control_flow.hpp"

#include <algorithm>
#include <optional>

#include "import/openvino/term.hpp"
#include "import/openvino/weights.hpp"

namespace anyfer::openvino {
namespace {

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

/// An input whose axis is split in two, the steps and what each of them gets.
Name split_into_steps(const Node& node, size_t input, int64_t axis, int64_t part) {
  const int64_t length = node.input_shape(input)[axis];
  if (length != kUnknownDim && length % part != 0) fail("part_size = {} does not divide the length {}", part, length);
  const Term shape = node.term(input).apply("Shape");
  const Term split = shape.slice(0, 0, axis).join(0, Ints{-1, part}, shape.slice(0, axis + 1, INT64_MAX));
  return node.term(input).apply("Reshape", split).name();
}

/// The layer's inputs by the Parameters that the port map gives them to.
BodyTensors given_parameters(const pugi::xml_node& layer, const pugi::xml_node& port_map, const Node& node) {
  const auto inputs = places_of(layer.child("input"));
  BodyTensors parameters;
  for (const pugi::xml_node& element : port_map.children("input")) {
    const Node rule = rule_of(element, node.net);
    if (rule.has("axis")) fail("inputs that are sliced are not supported");
    if (rule.has("purpose")) continue;
    parameters[rule.integer("internal_layer_id")] = node.input(named_by(rule, "external_port_id", inputs));
  }
  return parameters;
}

/// The number of a Loop's iteration, with the type and the rank of the Parameter that takes it.
Name iteration_for(const pugi::xml_node& parameter, const Term& number) {
  const Term typed =
      number.cast(element_type_named(parameter.child("data").attribute("element_type").as_string("i64")));
  return (parameter.child("output").child("port").child("dim") ? typed.unsqueeze({0}) : typed).name();
}

/// Joins the items of a scan output along one of their own axes.
Name joined_items(const Term& stack, int64_t axis) {
  const Term shape = stack.apply("Shape");
  const Term merged = shape.slice(0, 1, axis + 1).join(0, Ints{-1}, shape.slice(0, axis + 2, INT64_MAX));
  return stack.with({{"destination", axis}}, "anyfer.MoveAxis").apply("Reshape", merged).name();
}

}  // namespace

Names write_loop(const pugi::xml_node& layer, const Node& node, const BodyWriter& write_body) {
  NetworkBuilder& net = node.net;
  const pugi::xml_node port_map = layer.child("port_map"), body = layer.child("body");
  BodyTensors parameters = given_parameters(layer, port_map, node);
  const Term count = Term(net, node.input(0)).cast(DType::i64);
  Names inputs{(count < 0).choose(INT64_MAX, count).name(), node.input(1)};

  // The loop carries what the back edges do, and then each other Result of which the last value is wanted.
  std::vector<Node> edges, carried, scanned, given_out;
  std::optional<Node> condition;
  for (const pugi::xml_node& element : layer.child("back_edges").children("edge")) {
    edges.push_back(rule_of(element, net));
    inputs.push_back(named_by(edges.back(), "to-layer", parameters));
  }
  const auto edge_of = [&](const Node& rule) {
    return std::ranges::find(edges, rule.integer("internal_layer_id"),
                             [](const Node& edge) { return edge.integer("from-layer"); });
  };
  for (const pugi::xml_node& element : port_map.children("output")) {
    const Node rule = rule_of(element, net);
    if (rule.has("purpose")) {
      condition.emplace(rule);
    } else {
      (rule.has("axis") ? scanned : edge_of(rule) == edges.end() ? carried : given_out).push_back(rule);
    }
  }
  inputs.resize(inputs.size() + carried.size(), net.constant(Tensor()));

  const Attribute subgraph = net.subgraph(inputs.size(), [&](const Names& given) {
    if (const pugi::xml_node counter = port_map.find_child_by_attribute("input", "purpose", "current_iteration")) {
      const pugi::xml_attribute id = counter.attribute("internal_layer_id");
      parameters[id.as_llong()] =
          iteration_for(body.child("layers").find_child_by_attribute("layer", "id", id.value()), {net, given[0]});
    }
    for (size_t i = 0; i < edges.size(); ++i) parameters[edges[i].integer("to-layer")] = given[2 + i];
    const BodyTensors results = write_body(body, parameters);
    Names outputs{condition ? named_by(*condition, "internal_layer_id", results) : given[1]};
    for (const Node& edge : edges) outputs.push_back(named_by(edge, "from-layer", results));
    for (const Node& rule : carried) outputs.push_back(named_by(rule, "internal_layer_id", results));
    for (const Node& rule : scanned) outputs.push_back(named_by(rule, "internal_layer_id", results));
    return outputs;
  });
  const Names results = net.add_with_outputs(inputs.size() - 2 + scanned.size(), "Loop", inputs, {{"body", subgraph}});

  const auto places = places_of(layer.child("output"));
  const auto place_of = [&](const Node& rule) { return named_by(rule, "external_port_id", places); };
  Names names(places.size());
  auto next = results.begin() + std::ssize(edges);
  for (const Node& rule : given_out) names[place_of(rule)] = results[edge_of(rule) - edges.begin()];
  for (const Node& rule : carried) names[place_of(rule)] = *next++;
  for (const Node& rule : scanned) {
    if (walks_backwards(rule)) fail("outputs that are joined backwards are not supported");
    const int axis = normalise_axis(rule.integer("axis"), node.outputs.at(place_of(rule)).rank());
    names[place_of(rule)] = joined_items({net, *next++}, axis);
  }
  return names;
}

Names write_if(const pugi::xml_node& layer, const Node& node, const BodyWriter& write_body) {
  Attributes branches;
  for (const std::string side : {"then", "else"}) {
    const pugi::xml_node port_map = layer.child((side + "_port_map").c_str());
    branches[side + "_branch"] = node.net.subgraph(0, [&](const Names&) {
      const BodyTensors results =
          write_body(layer.child((side + "_body").c_str()), given_parameters(layer, port_map, node));
      // Files give an output's port or its place here, and either puts them in order.
      std::map<int64_t, Name> in_order;
      for (const pugi::xml_node& element : port_map.children("output")) {
        const Node rule = rule_of(element, node.net);
        in_order[rule.integer("external_port_id")] = named_by(rule, "internal_layer_id", results);
      }
      if (in_order.size() != node.outputs.size()) fail("the {} branch does not give each of its outputs", side);
      Names outputs;
      for (const auto& [port, name] : in_order) outputs.push_back(name);
      return outputs;
    });
  }
  return node.net.add_with_outputs(std::ssize(node.outputs), "If", {node.input(0)}, branches);
}

Names write_iterator(const pugi::xml_node& layer, const Node& node, const BodyWriter& write_body) {
  NetworkBuilder& net = node.net;
  const pugi::xml_node port_map = layer.child("port_map");
  const auto input_places = places_of(layer.child("input")), output_places = places_of(layer.child("output"));
  BodyTensors parameters;
  std::vector<int64_t> sliced;  // The Parameters.
  Names sequences;
  Ints axes, reads_back, writes_back;
  for (const pugi::xml_node& element : port_map.children("input")) {
    const Node rule = rule_of(element, net);
    const size_t input = named_by(rule, "external_port_id", input_places);
    const int64_t id = rule.integer("internal_layer_id");
    if (!parameters.emplace(id, node.input(input)).second) fail("layer {} of the body is given two inputs", id);
    if (!rule.has("axis")) continue;
    sliced.push_back(id);
    reads_back.push_back(walks_backwards(rule));
    axes.push_back(normalise_axis(rule.integer("axis"), node.input_rank(input)));
    sequences.push_back(split_into_steps(node, input, axes.back(), rule.integer("part_size", 1)));
  }
  if (sliced.empty()) fail("no input has an axis to walk along, which is not supported");

  // Its states are what the back edges carry, and then each Result of which the last value is wanted.
  std::vector<Node> edges, outputs;
  Names inputs;
  for (const pugi::xml_node& element : layer.child("back_edges").children("edge"))
    inputs.push_back(named_by(edges.emplace_back(rule_of(element, net)), "to-layer", parameters));
  for (const bool is_joined : {false, true}) {
    for (const pugi::xml_node& element : port_map.children("output")) {
      const Node rule = rule_of(element, net);
      if (rule.has("axis") != is_joined) continue;
      outputs.push_back(rule);
      is_joined ? writes_back.push_back(walks_backwards(rule)) : inputs.push_back(net.constant(Tensor()));
    }
  }
  const size_t states = inputs.size();
  inputs.insert(inputs.end(), sequences.begin(), sequences.end());
  const Attribute body = net.subgraph(inputs.size(), [&](const Names& given) {
    for (size_t i = 0; i < edges.size(); ++i) parameters[edges[i].integer("to-layer")] = given[i];
    for (size_t i = 0; i < sliced.size(); ++i) parameters[sliced[i]] = given[states + i];
    const BodyTensors results = write_body(layer.child("body"), parameters);
    Names names;
    for (const Node& edge : edges) names.push_back(named_by(edge, "from-layer", results));
    for (const Node& rule : outputs) names.push_back(named_by(rule, "internal_layer_id", results));
    return names;
  });
  const Names results = net.add_with_outputs(edges.size() + outputs.size(), "Scan", inputs,
                                             {{"body", body},
                                              {"num_scan_inputs", std::ssize(sliced)},
                                              {"scan_input_axes", axes},
                                              {"scan_input_directions", reads_back},
                                              {"scan_output_directions", writes_back}});

  Names names(output_places.size());
  auto next = results.begin() + std::ssize(edges);
  for (const Node& rule : outputs) {
    const size_t place = named_by(rule, "external_port_id", output_places);
    names[place] = *next++;
    if (rule.has("axis"))
      names[place] = joined_items({net, names[place]}, normalise_axis(rule.integer("axis"), node.output(place).rank()));
  }
  return names;
}

}  // namespace anyfer::openvino
