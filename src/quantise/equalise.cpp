#include "quantise/equalise.hpp"

#include <algorithm>
#include <cmath>

namespace anyfer {
namespace {

bool commutes_with_factors(const Layer& layer) {
  constexpr std::string_view kTypes[] = {"AveragePool", "Identity", "LeakyRelu", "MaxPool", "PRelu", "Relu"};
  return std::ranges::count(kTypes, layer.type) > 0 && layer.outputs.size() == 1;
}

/// Its body may read any tensor.
bool has_body(const Layer& layer) {
  return std::ranges::any_of(layer.attributes, [](const auto& attribute) {
    return std::holds_alternative<std::shared_ptr<const Network>>(attribute.second);
  });
}

/// The convolutions that a product's result reaches through such layers. None if anything else reads it.
std::vector<size_t> readers_of(const FloatNetwork& floats, const ProductLayer& maker) {
  std::set<std::string> scaled{floats.output_of(maker)};
  const auto is_scaled = [&](const std::string& name) { return scaled.contains(name); };
  std::vector<size_t> readers;
  for (size_t index = maker.index + 1; index < floats.network.layers.size(); ++index) {
    const Layer& layer = floats.network.layers[index];
    const auto reads = std::ranges::count_if(layer.inputs, is_scaled);
    if (has_body(layer) || (reads > 0 && (reads > 1 || !is_scaled(layer.inputs[0])))) return {};
    if (reads == 0) continue;
    const auto product = std::ranges::find(floats.products, index, &ProductLayer::index);
    if (layer.type == "Conv" && product != floats.products.end()) {
      readers.push_back(product - floats.products.begin());
    } else if (commutes_with_factors(layer)) {
      scaled.insert(layer.outputs[0]);
    } else {
      return {};
    }
  }
  return std::ranges::any_of(floats.network.outputs, is_scaled, &Port::name) ? std::vector<size_t>() : readers;
}

/// Wholly equal ranges would leave the readers' weights too unequal. The limit spares a channel that the samples hardly
/// excited.
std::vector<float> factors_for(const std::vector<float>& peaks) {
  constexpr float kShare = 0.75F, kGreatestFactor = 16;
  const float highest = std::ranges::max(peaks);
  std::vector<float> factors(peaks.size());
  std::ranges::transform(peaks, factors.begin(), [&](float peak) {
    return peak > 0 ? std::min(std::pow(highest / peak, kShare), kGreatestFactor) : kGreatestFactor;
  });
  return factors;
}

/// Either kind of factors may be empty.
void rescale(Network& network, const ProductLayer& product, const std::vector<float>& of_inputs,
             const std::vector<float>& of_outputs) {
  const int64_t outputs = product.outputs(), inputs = product.weights.shape()[1];
  const int64_t taps = product.weights.count() / (outputs * inputs);
  Tensor weights(product.weights.type()), bias(product.bias.type());
  for (int64_t output = 0; output < outputs; ++output) {
    const float factor = of_outputs.empty() ? 1 : of_outputs[output];
    bias.values<float>()[output] = product.bias.values<float>()[output] * factor;
    for (int64_t k = 0; k < inputs * taps; ++k) {
      const int64_t place = output * inputs * taps + k, input = output / (outputs / product.groups) * inputs + k / taps;
      weights.values<float>()[place] =
          product.weights.values<float>()[place] * factor / (of_inputs.empty() ? 1 : of_inputs[input]);
    }
  }
  Layer& layer = network.layers[product.index];
  layer.inputs = {layer.inputs[0], layer.outputs[0] + "/equalised_weights", layer.outputs[0] + "/equalised_bias"};
  network.constants[layer.inputs[1]] = std::move(weights);
  network.constants[layer.inputs[2]] = std::move(bias);
}

}  // namespace

std::optional<Network> equalised(const FloatNetwork& floats, const Calibration& calibration,
                                 const std::vector<bool>& hurting) {
  const size_t count = floats.products.size();
  std::vector<std::vector<float>> of_inputs(count), of_outputs(count);
  for (size_t maker = 0; maker < count; ++maker) {
    if (floats.layer_of(floats.products[maker]).type != "Conv") continue;
    const std::vector<size_t> readers = readers_of(floats, floats.products[maker]);
    const auto hurt = std::ranges::find_if(readers, [&](size_t reader) { return hurting[reader]; });
    if (hurt == readers.end()) continue;
    of_outputs[maker] = factors_for(calibration.inputs[*hurt].peaks);
    for (const size_t reader : readers) of_inputs[reader] = of_outputs[maker];
  }
  if (std::ranges::all_of(of_outputs, &std::vector<float>::empty)) return std::nullopt;
  Network network = floats.network;
  for (size_t i = 0; i < count; ++i) {
    if (!of_inputs[i].empty() || !of_outputs[i].empty())
      rescale(network, floats.products[i], of_inputs[i], of_outputs[i]);
  }
  return network;
}

}  // namespace anyfer
