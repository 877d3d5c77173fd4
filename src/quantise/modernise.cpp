#include "quantise/modernise.hpp"

#include <algorithm>

#include "graph/element_codes.hpp"
#include "import/network_builder.hpp"

namespace anyfer {
namespace {

void widen(Tensor& tensor) {
  if (tensor.dtype() == DType::f16) tensor = tensor.converted(DType::f32);
}

/// Adds the layer in operator set 13, where some attributes became inputs and Softmax stopped flattening.
void add_upgraded(Layer layer, Network& network) {
  layer.version = kPerChannelOperatorSet;
  const std::string stem = layer.outputs[0] + "/opset13/";
  for (const auto& [type, name] :
       {std::pair{"Split", "split"}, {"Squeeze", "axes"}, {"Unsqueeze", "axes"}, {"ReduceSum", "axes"}}) {
    const auto found = layer.attributes.find(name);
    if (layer.type != type || found == layer.attributes.end()) continue;
    if (const auto* list = std::get_if<std::vector<int64_t>>(&found->second)) {
      network.constants[layer.inputs.emplace_back(stem + name)] = Tensor::from_ints({std::ssize(*list)}, *list);
      layer.attributes.erase(found);
    }
  }
  if (layer.type == "Dropout") layer.attributes.erase("ratio");
  if (layer.type != "Softmax" && layer.type != "LogSoftmax" && layer.type != "Hardmax") {
    network.layers.push_back(std::move(layer));
    return;
  }
  const auto add = [&](const std::string& type, std::vector<std::string> inputs, const std::string& output) -> Layer& {
    return network.layers.emplace_back(Layer{layer.name, type, layer.version, std::move(inputs), {output}});
  };
  add("Shape", layer.inputs, stem + "shape");
  add("Flatten", layer.inputs, stem + "rows").attributes = layer.attributes;
  add(layer.type, {stem + "rows"}, stem + "lanes");
  add("Reshape", {stem + "lanes", stem + "shape"}, layer.outputs[0]);
}

Network with_modern_layers(const Network& original) {
  constexpr int kOldestUpgraded = 11;
  Network network = original;
  network.layers.clear();
  for (auto& [name, tensor] : network.constants) widen(tensor);
  for (Layer layer : original.layers) {
    for (auto& [name, attribute] : layer.attributes) {
      if (auto* tensor = std::get_if<Tensor>(&attribute)) widen(*tensor);
      if (auto* inner = std::get_if<std::shared_ptr<const Network>>(&attribute))
        *inner = std::make_shared<const Network>(with_modern_layers(**inner));
      auto* code = std::get_if<int64_t>(&attribute);
      if (code && (name == "to" || name == "dtype") && *code == element_code(DType::f16))
        *code = element_code(DType::f32);
    }
    const bool is_standard = layer.type.find('.') == std::string::npos;
    if (is_standard && layer.version >= kOldestUpgraded && layer.version < kPerChannelOperatorSet &&
        !layer.outputs.empty()) {
      add_upgraded(std::move(layer), network);
    } else {
      network.layers.push_back(std::move(layer));
    }
  }
  return network;
}

void rename(Network& network, const std::string& from, const std::string& to) {
  for (Layer& layer : network.layers) {
    std::ranges::replace(layer.inputs, from, to);
    std::ranges::replace(layer.outputs, from, to);
    for (auto& [name, attribute] : layer.attributes) {
      auto* inner = std::get_if<std::shared_ptr<const Network>>(&attribute);
      if (!inner) continue;
      Network renamed = **inner;
      rename(renamed, from, to);
      *inner = std::make_shared<const Network>(std::move(renamed));
    }
  }
}

}  // namespace

Network modernised(const Network& original) {
  Network network = with_modern_layers(original);
  drop_unneeded(network);
  const auto standard =
      std::ranges::find(network.layers, std::string::npos, [](const Layer& layer) { return layer.type.find('.'); });
  const int version = standard == network.layers.end() ? kPerChannelOperatorSet : standard->version;
  const auto cast_layer = [&](const std::string& from, const std::string& to, DType dtype) {
    return Layer{to, "Cast", version, {from}, {to}, {{"to", int64_t{element_code(dtype)}}}};
  };
  for (const Port& port : network.inputs) {
    if (port.type.dtype != DType::f16) continue;
    rename(network, port.name, port.name + "/f32");
    network.layers.insert(network.layers.begin(), cast_layer(port.name, port.name + "/f32", DType::f32));
  }
  for (const Port& port : network.outputs) {
    const auto writes_it = [&](const Layer& layer) { return std::ranges::count(layer.outputs, port.name) > 0; };
    if (port.type.dtype != DType::f16 || std::ranges::none_of(network.layers, writes_it)) continue;
    rename(network, port.name, port.name + "/f32");
    network.layers.push_back(cast_layer(port.name + "/f32", port.name, DType::f16));
  }
  return network;
}

}  // namespace anyfer
