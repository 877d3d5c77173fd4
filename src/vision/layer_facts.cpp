#include "vision/layer_facts.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "operators/scope.hpp"

namespace anyfer {
namespace {

/// Its first input is the scale of its output.
constexpr std::string_view kQuantisedConcat = "com.microsoft.QLinearConcat";

/// The inputs whose elements a layer only moves, picks or converts.
std::span<const std::string> moved_inputs(const Layer& layer) {
  static const std::set<std::string> of_the_first{
      "Cast",           "Compress", "DequantizeLinear", "Expand", "Flatten",        "Gather",
      "GatherElements", "GatherND", "Identity",         "Pad",    "QuantizeLinear", "Reshape",
      "Slice",          "Split",    "Squeeze",          "Tile",   "Transpose",      "Unsqueeze"};
  const std::span<const std::string> all(layer.inputs);
  if (layer.type == "Concat" || layer.type == kQuantisedConcat || layer.type == "ScatterND" || layer.type == "Where")
    return all;
  return all.first(of_the_first.contains(layer.type) && !all.empty() ? 1 : 0);
}

bool makes_probabilities(const Layer& layer) {
  return layer.type.ends_with("Softmax") || layer.type.ends_with("Sigmoid");
}

bool writes_any(const Layer& layer, const std::set<std::string>& tensors) {
  return std::ranges::any_of(layer.outputs, [&](const std::string& name) { return tensors.contains(name); });
}

/// The layers that compute the elements of the outputs, which the later ones only move.
std::vector<const Layer*> origins_of_outputs(const Network& network) {
  std::set<std::string> moved;
  for (const Port& output : network.outputs) moved.insert(output.name);
  std::vector<const Layer*> origins;
  for (const Layer& layer : std::views::reverse(network.layers)) {
    if (!writes_any(layer, moved)) continue;
    const std::span<const std::string> inputs = moved_inputs(layer);
    moved.insert(inputs.begin(), inputs.end());
    if (inputs.empty()) origins.push_back(&layer);
  }
  return origins;
}

const Layer* producer_of(const Network& network, const std::string& tensor) {
  const auto found = std::ranges::find_if(
      network.layers, [&](const Layer& layer) { return std::ranges::count(layer.outputs, tensor); });
  return found == network.layers.end() ? nullptr : &*found;
}

/// Null if there are several. A layer that reads only the tensor's shape does not count.
const Layer* sole_reader_of(const Network& network, const std::string& tensor) {
  const auto reads = [&](const Layer& layer) {
    return layer.type != "Shape" && std::ranges::count(layer.inputs, tensor) > 0;
  };
  if (std::ranges::count_if(network.layers, reads) != 1) return nullptr;
  return &*std::ranges::find_if(network.layers, reads);
}

/// The elements of a constant that has at most one for each channel. Otherwise empty.
std::vector<float> few_numbers_in(const Network& network, const std::string& name) {
  const Tensor* tensor = network.constants.contains(name) ? &network.constants.at(name) : nullptr;
  const Layer* layer = producer_of(network, name);
  if (layer && layer->type == "Constant" && layer->attributes.contains("value"))
    tensor = std::get_if<Tensor>(&layer->attributes.at("value"));
  return tensor && tensor->count() <= 3 ? tensor->to_floats() : std::vector<float>();
}

/// The tensor with an axis for the classes, and that axis; or the constant that is their number.
struct ClassChoice {
  std::string tensor;
  std::optional<int64_t> axis;
};

std::optional<ClassChoice> choice_in(const Network& network, const Layer& layer) {
  if (layer.type == "NonMaxSuppression") return ClassChoice{layer.inputs.at(1), 1};
  if (layer.type == "ArgMax") {
    const auto* axis = layer.attributes.contains("axis") ? std::get_if<int64_t>(&layer.attributes.at("axis")) : nullptr;
    return ClassChoice{layer.inputs.at(0), axis ? *axis : 0};
  }
  // An index among all pairs of a box and a class, modulo the classes. RT-DETR writes that as i - i / n * n.
  if (layer.type == "Mod") return ClassChoice{layer.inputs.at(1)};
  const Layer* product = layer.type == "Sub" ? producer_of(network, layer.inputs.at(1)) : nullptr;
  const Layer* ranking = product ? producer_of(network, layer.inputs[0]) : nullptr;
  if (ranking && ranking->type == "TopK" && product->type == "Mul") return ClassChoice{product->inputs.at(1)};
  return {};
}

}  // namespace

OwnPreprocessing find_own_preprocessing(const Network& network, std::string image) {
  OwnPreprocessing found;
  for (const Layer* layer = sole_reader_of(network, image); layer && layer->outputs.size() == 1;
       layer = sole_reader_of(network, image)) {
    const bool is_first = layer->inputs[0] == image;
    const std::vector<float> numbers =
        layer->inputs.size() == 2 ? few_numbers_in(network, layer->inputs[is_first ? 1 : 0]) : std::vector<float>();
    const auto are_all = [&](float wanted) {
      constexpr float kHalfRounding = 1e-3F;
      const auto is_near = [&](float number) { return std::abs(number / wanted - 1) < kHalfRounding; };
      return !numbers.empty() && std::ranges::all_of(numbers, is_near);
    };
    if (layer->type == "Gather" && numbers == std::vector<float>{2, 1, 0}) {
      found.reverses_channels = !found.reverses_channels;
    } else if ((layer->type == "Mul" && are_all(1.F / 255)) || (layer->type == "Div" && is_first && are_all(255))) {
      found.divides_by_255 = true;
    } else if (layer->type != "Cast" && layer->type != "Transpose" && layer->type != "Identity") {
      break;
    }
    image = layer->outputs[0];
  }
  return found;
}

bool decodes_as_yolo_v7(const Network& network) {
  const auto source_of = [&](const Layer* layer, const char* type) {
    return layer && layer->type == type && !layer->inputs.empty() ? producer_of(network, layer->inputs[0]) : nullptr;
  };
  return std::ranges::any_of(network.layers, [&](const Layer& layer) {
    const Layer* first = source_of(source_of(&layer, "Pow"), "Split");
    return first && first->type == "Sigmoid";
  });
}

bool holds_probabilities(const Network& network, std::string tensor) {
  for (const Layer& layer : std::views::reverse(network.layers)) {
    if (std::ranges::count(layer.outputs, tensor) == 0) continue;
    if (moved_inputs(layer).empty()) return makes_probabilities(layer);
    tensor = layer.inputs[0];
  }
  return false;
}

float coarsest_score_step(const Network& network) {
  std::set<std::string> with_scores;
  float coarsest = 0;
  for (const Layer& layer : network.layers) {
    if (layer.type.find("Conv") != std::string::npos) coarsest = 0;
    const bool has_scores =
        std::ranges::any_of(moved_inputs(layer), [&](const std::string& name) { return with_scores.contains(name); });
    if (has_scores || makes_probabilities(layer)) with_scores.insert(layer.outputs.begin(), layer.outputs.end());
    const bool is_concat = layer.type == kQuantisedConcat;
    if (!has_scores || (layer.type != "QuantizeLinear" && !is_concat) || layer.inputs.size() < 2) continue;
    const auto scale = network.constants.find(layer.inputs[is_concat ? 0 : 1]);
    if (scale != network.constants.end() && scale->second.count() == 1)
      coarsest = std::max(coarsest, scale->second.to_floats()[0]);
  }
  return coarsest;
}

int count_classes_chosen_among(const Network& network, const std::vector<Port>& planned_inputs) {
  constexpr int64_t kMostClasses = 1'000'000;
  std::vector<ClassChoice> choices;
  for (const Layer* layer : origins_of_outputs(network)) {
    if (const std::optional<ClassChoice> choice = choice_in(network, *layer)) choices.push_back(*choice);
  }
  if (choices.empty()) return 0;

  Graph graph;
  Scope scope;
  for (size_t index = 0; index < planned_inputs.size(); ++index) {
    auto [name, type] = planned_inputs[index];
    // A plan may repeat a network that takes only a batch of one.
    const Shape& declared = network.inputs[index].type.shape;
    if (!declared.empty() && declared[0] != kUnknownDim) type.shape[0] = declared[0];
    scope.give(name, add_input(graph, name, type));
  }
  scope.enter(network);

  std::set<int64_t> counts;
  for (const auto& [tensor, axis] : choices) {
    const Value value = scope.find(tensor);
    if (!value) return 0;
    if (axis) counts.insert(value.shape().at(*axis < 0 ? *axis + value.rank() : *axis));
    if (!axis && value.constant() && value.type().count() == 1) counts.insert(value.constant()->to_ints()[0]);
  }
  counts.erase(1);  // An NMS of one class also serves models that have chosen the classes before it.
  return counts.size() == 1 && *counts.begin() > 1 && *counts.begin() <= kMostClasses
             ? static_cast<int>(*counts.begin())
             : 0;
}

}  // namespace anyfer
