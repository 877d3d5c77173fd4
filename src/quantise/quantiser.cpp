#include "quantise/quantiser.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "passes/origins.hpp"

namespace anyfer {
namespace {

/// A layer hurts if its noise alone passes this share of the variance of the network's results.
constexpr double kMostNoise = 1e-3;

std::vector<bool> unnamed_products(const FloatNetwork& floats, const std::vector<std::string>& patterns) {
  std::vector<bool> chosen(floats.products.size(), true);
  for (const std::string& pattern : patterns) {
    bool is_used = false;
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (!name_matches(pattern, floats.layer_of(floats.products[i]).name)) continue;
      chosen[i] = false;
      is_used = true;
    }
    if (!is_used) fail("no convolution or matrix product is named \"{}\"; `anyfer inspect` lists the names", pattern);
  }
  return chosen;
}

/// Between floats, a narrow layer on a large image gains less than converting its tensors costs, and it parts kernels
/// that would be one. A first layer has little to convert.
std::vector<bool> without_islands(const FloatNetwork& floats, std::vector<bool> chosen) {
  constexpr int64_t kMostNarrowOutputs = 64, kFewestElements = 1 << 16;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const ProductLayer& product = floats.products[i];
    const bool is_first = product.neighbours.empty() || *product.neighbours.begin() > i;
    if (product.outputs() <= kMostNarrowOutputs && product.elements >= kFewestElements && !is_first &&
        std::ranges::none_of(product.neighbours, [&](size_t other) { return chosen[other]; })) {
      chosen[i] = false;
    }
  }
  return chosen;
}

}  // namespace

QuantisedModel quantise_model(const Model& model, const std::shared_ptr<Device>& device, Trial& trial,
                              const std::vector<std::string>& f32_layers, const QuantiseProgress& progress) {
  QuantisedModel result;
  in_context(model.path(), [&] {
    const FloatNetwork floats(model.network(), model.input_shapes(trial.options()));
    std::vector<bool> chosen = unnamed_products(floats, f32_layers);
    const Calibrator calibrator{floats, device, trial.options(), trial.calibration_samples(), progress};
    const Calibration calibration = calibrator.calibrate();
    const std::vector<double> noise = calibrator.measure_noise(calibration);
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = chosen[i] && noise[i] <= kMostNoise;
    if (const std::vector<bool> fewer = without_islands(floats, chosen); std::ranges::count(fewer, true) > 0)
      chosen = fewer;
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (!chosen[i]) result.float_layers.push_back(floats.layer_of(floats.products[i]).name);
    }
    result.calibration_samples = calibrator.samples.count;
    result.quantised_layers = std::ranges::count(chosen, true);
    if (result.quantised_layers == 0) fail("every layer would stay in floats, so there is nothing to gain");
    result.network = with_qdq(floats, calibration, chosen);
  });
  Model quantised(model.path(), result.network);
  result.comparison = trial.compare(quantised, progress);
  return result;
}

}  // namespace anyfer
