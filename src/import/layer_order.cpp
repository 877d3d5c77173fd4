#include "import/layer_order.hpp"

#include <unordered_map>

#include "core/error.hpp"

namespace anyfer {
namespace {

using Names = std::vector<std::string>;

/// The layer that writes each name.
using Writers = std::unordered_map<std::string, size_t>;
constexpr size_t kNoLayer = SIZE_MAX;  ///< For inputs and constants.

Names order_and_find_free_names(Network& network);

Writers find_writers(const Network& network) {
  Writers writers;
  const auto define = [&](const std::string& name, size_t writer) {
    if (!name.empty() && !writers.emplace(name, writer).second) fail("the tensor {:?} is defined twice", name);
  };
  for (const Port& input : network.inputs) define(input.name, kNoLayer);
  for (const auto& [name, tensor] : network.constants) define(name, kNoLayer);
  for (size_t i = 0; i < network.layers.size(); ++i) {
    for (const std::string& name : network.layers[i].outputs) define(name, i);
  }
  return writers;
}

/// Orders the layer's subgraphs, and returns its inputs with all that those read from outside themselves.
Names order_subgraphs(Layer& layer) {
  Names reads = layer.inputs;
  std::erase(reads, "");
  for (auto& [name, attribute] : layer.attributes) {
    auto* subgraph = std::get_if<std::shared_ptr<const Network>>(&attribute);
    if (!subgraph) continue;
    Network ordered = **subgraph;
    for (std::string& free_name : order_and_find_free_names(ordered)) reads.push_back(std::move(free_name));
    *subgraph = std::make_shared<const Network>(std::move(ordered));
  }
  return reads;
}

/// Depth first, with a stack of its own: a chain may be longer than the call stack allows.
std::vector<Layer> in_dependency_order(std::vector<Layer> layers, std::vector<std::vector<size_t>> needs) {
  enum class State : uint8_t { waiting, entered, placed };
  std::vector<State> states(layers.size(), State::waiting);
  std::vector<Layer> ordered;
  ordered.reserve(layers.size());
  for (size_t root = 0; root < layers.size(); ++root) {
    if (states[root] == State::placed) continue;
    for (std::vector<size_t> path{root}; !path.empty();) {
      const size_t layer = path.back();
      states[layer] = State::entered;
      if (needs[layer].empty()) {
        states[layer] = State::placed;
        ordered.push_back(std::move(layers[layer]));
        path.pop_back();
        continue;
      }
      const size_t needed = needs[layer].back();
      needs[layer].pop_back();
      if (states[needed] == State::entered) fail("the graph has a cycle through node {:?}", layers[needed].name);
      if (states[needed] == State::waiting) path.push_back(needed);
    }
  }
  return ordered;
}

Names order_and_find_free_names(Network& network) {
  const Writers writers = find_writers(network);
  Names free_names;
  std::vector<std::vector<size_t>> needs(network.layers.size());
  for (size_t i = 0; i < network.layers.size(); ++i) {
    for (std::string& name : order_subgraphs(network.layers[i])) {
      const auto writer = writers.find(name);
      if (writer == writers.end()) {
        free_names.push_back(std::move(name));
      } else if (writer->second != kNoLayer) {
        needs[i].push_back(writer->second);
      }
    }
  }
  for (const Port& output : network.outputs) {
    if (!writers.contains(output.name)) free_names.push_back(output.name);
  }
  network.layers = in_dependency_order(std::move(network.layers), std::move(needs));
  return free_names;
}

}  // namespace

void order_layers(Network& network) {
  const Names undefined = order_and_find_free_names(network);
  if (!undefined.empty()) fail("the tensor {:?} is used but never defined", undefined[0]);
}

}  // namespace anyfer
