#include "quantise/qdq.hpp"

#include <algorithm>
#include <cmath>

#include "import/network_builder.hpp"
#include "quantise/modernise.hpp"

namespace anyfer {
namespace {

struct QuantisedWeights {
  Tensor weights, scales, bias, bias_scales;
};

/// The place of a filter's weight number `k`.
int64_t place_of(const ProductLayer& product, int64_t output, int64_t k) {
  return product.output_axis == 0 ? output * (product.weights.count() / product.outputs()) + k
                                  : k * product.outputs() + output;
}

double bias_of(const ProductLayer& product, int64_t output) {
  return product.bias.count() > 0 ? product.bias.values<float>()[output] : 0;
}

/// For each output, the least worth of one in its integer sum with which its weights fit bytes and its bias 32 bits.
std::vector<double> least_units(const ProductLayer& product, float input_scale) {
  constexpr double kMostBiasSteps = 1 << 30;
  constexpr float kLeastScale = 1e-12F;
  std::vector<double> units(product.outputs());
  for (int64_t output = 0; output < product.outputs(); ++output) {
    float scale = kLeastScale;
    for (int64_t k = 0; k < product.weights.count() / product.outputs(); ++k)
      scale = std::max(scale, std::abs(product.weights.values<float>()[place_of(product, output, k)]) / INT8_MAX);
    units[output] = std::max(1.0 * scale * input_scale, std::abs(bias_of(product, output)) / kMostBiasSteps);
  }
  return units;
}

/// Rounding the weights shifts each sum by their errors times the mean input, which the bias then takes back.
QuantisedWeights quantise_weights(const ProductLayer& product, float input_scale, const std::vector<double>& units,
                                  const InputStatistics& input) {
  const std::vector<double>& means = input.means;
  const int64_t outputs = product.outputs(), depth = product.weights.count() / outputs;
  const int64_t group_inputs = std::ssize(means) / product.groups, taps = depth / group_inputs;
  QuantisedWeights result{Tensor({DType::i8, product.weights.shape()}), Tensor({DType::f32, {outputs}}),
                          Tensor({DType::i32, {outputs}}), Tensor({DType::f32, {outputs}})};
  const std::span<const float> weights = product.weights.values<float>();
  std::vector<double> steps(depth);
  for (int64_t output = 0; output < outputs; ++output) {
    const auto index = [&](int64_t k) { return place_of(product, output, k); };
    const auto scale = static_cast<float>(units[output] / input_scale);
    double bias = bias_of(product, output);
    const int64_t group = output / (outputs / product.groups);
    for (int64_t k = 0; k < depth; ++k) steps[k] = weights[index(k)] / scale;
    input.rounder.round(steps, group);
    for (int64_t k = 0; k < depth; ++k) {
      result.weights.values<int8_t>()[index(k)] = static_cast<int8_t>(steps[k]);
      bias -= (steps[k] * scale - weights[index(k)]) * means[group * group_inputs + k / taps];
    }
    result.scales.values<float>()[output] = scale;
    result.bias_scales.values<float>()[output] = scale * input_scale;
    result.bias.values<int32_t>()[output] = static_cast<int32_t>(std::rint(bias / (scale * input_scale)));
  }
  return result;
}

class QdqWriter {
 public:
  QdqWriter(const FloatNetwork& floats, const Calibration& calibration, const std::vector<bool>& chosen)
      : floats_(floats), calibration_(calibration), network_(floats.network) {
    network_.layers.clear();
    std::map<size_t, size_t> product_at;
    for (size_t i = 0; i < chosen.size(); ++i) {
      const ProductLayer& product = floats.products[i];
      product_at[product.index] = i;
      version_ = std::max(version_, floats.layer_of(product).version);
      if (chosen[i]) used_groups_.insert(floats.group_of.at(floats.input_of(product)));
    }
    for (const ProductSum& sum : floats.sums) {
      if (chosen[sum.main] && chosen[sum.shortcut]) keep_in_integers(sum);
    }
    for (const Port& input : network_.inputs) add_rounded(input.name);
    for (size_t index = 0; index < floats.network.layers.size(); ++index) {
      Layer layer = floats.network.layers[index];
      const auto product = product_at.find(index);
      if (product == product_at.end() || chosen[product->second]) {
        for (std::string& input : layer.inputs) input += is_rounded(input) ? "/rounded" : "";
        if (product != product_at.end()) replace_weights(layer, product->second);
      }
      network_.layers.push_back(layer);
      for (const std::string& output : layer.outputs) add_rounded(output);
    }
    drop_unneeded(network_);
  }

  Network take() { return std::move(network_); }

 private:
  const Quantisation& input_of(size_t product) const {
    return calibration_.groups[floats_.group_of.at(floats_.input_of(floats_.products[product]))];
  }

  /// Two 1x1 layers whose sums have the same units run as one product. Otherwise the shortcut's result is rounded.
  void keep_in_integers(const ProductSum& sum) {
    const ProductLayer &main = floats_.products[sum.main], &shortcut = floats_.products[sum.shortcut];
    if (main.is_pixelwise && shortcut.is_pixelwise && main.outputs() == shortcut.outputs() &&
        input_of(sum.main).zero_point == input_of(sum.shortcut).zero_point) {
      partners_.insert({{sum.main, sum.shortcut}, {sum.shortcut, sum.main}});
    } else if (!shortcut.is_last) {
      used_groups_.insert(floats_.group_of.at(floats_.output_of(shortcut)));
    }
  }

  std::vector<double> units_of(size_t product) const {
    const auto least_of = [&](size_t number) { return least_units(floats_.products[number], input_of(number).scale); };
    std::vector<double> units = least_of(product);
    if (partners_.contains(product))
      std::ranges::transform(units, least_of(partners_.at(product)), units.begin(), std::ranges::max);
    return units;
  }

  bool is_rounded(const std::string& tensor) const {
    return floats_.group_of.contains(tensor) && used_groups_.contains(floats_.group_of.at(tensor));
  }

  std::string add_constant(const std::string& name, Tensor value) {
    network_.constants[name] = std::move(value);
    return name;
  }

  Layer& add_layer(const std::string& type, std::vector<std::string> inputs, const std::string& output) {
    return network_.layers.emplace_back(Layer{output, type, version_, std::move(inputs), {output}});
  }

  void add_rounded(const std::string& tensor) {
    if (!is_rounded(tensor)) return;
    const Quantisation& bytes = calibration_.groups[floats_.group_of.at(tensor)];
    const std::string scale = add_constant(tensor + "/scale", Tensor::from_floats({}, {bytes.scale}));
    const std::string zero =
        add_constant(tensor + "/zero_point", Tensor::from_ints({}, {bytes.zero_point}).converted(bytes.dtype));
    add_layer("QuantizeLinear", {tensor, scale, zero}, tensor + "/bytes");
    add_layer("DequantizeLinear", {tensor + "/bytes", scale, zero}, tensor + "/rounded");
  }

  std::string add_dequantised(const std::string& name, const Tensor& integers, const Tensor& scales, int64_t axis) {
    const Tensor zeros({integers.dtype(), scales.shape()});
    add_layer("DequantizeLinear",
              {add_constant(name + "/integers", integers), add_constant(name + "/scale", scales),
               add_constant(name + "/zero_point", zeros)},
              name)
        .attributes["axis"] = axis;
    return name;
  }

  void replace_weights(Layer& layer, size_t number) {
    const ProductLayer& product = floats_.products[number];
    const QuantisedWeights found =
        quantise_weights(product, input_of(number).scale, units_of(number), calibration_.inputs[number]);
    layer.inputs = {layer.inputs[0],
                    add_dequantised(layer.outputs[0] + "/weights", found.weights, found.scales, product.output_axis)};
    if (product.bias.count() > 0)
      layer.inputs.push_back(add_dequantised(layer.outputs[0] + "/bias", found.bias, found.bias_scales, 0));
  }

  const FloatNetwork& floats_;
  const Calibration& calibration_;
  Network network_;
  std::set<int> used_groups_;
  std::map<size_t, size_t> partners_;  ///< Products that share their units.
  int version_ = kPerChannelOperatorSet;
};

}  // namespace

Network with_qdq(const FloatNetwork& floats, const Calibration& calibration, const std::vector<bool>& chosen) {
  return QdqWriter(floats, calibration, chosen).take();
}

}  // namespace anyfer
