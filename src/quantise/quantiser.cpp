#include "quantise/quantiser.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "passes/origins.hpp"
#include "quantise/equalise.hpp"
#include "quantise/modernise.hpp"

namespace anyfer {
namespace {

/// A layer hurts if its noise alone passes this share of the variance of the network's results.
constexpr double kMostNoise = 3e-3;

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

/// A network with what the samples showed of it.
struct Study {
  FloatNetwork floats;
  Calibration calibration;
  std::vector<bool> hurting;

  Study(FloatNetwork network, const std::shared_ptr<Device>& device, Trial& trial, const QuantiseProgress& progress)
      : floats(std::move(network)) {
    const Calibrator calibrator{floats, device, trial.options(), trial.calibration_samples(), progress};
    calibration = calibrator.calibrate();
    for (const double noise : calibrator.measure_noise(calibration))
      hurting.push_back(noise > kMostNoise || std::isnan(noise));
  }

  int64_t hurting_layers() const { return std::ranges::count(hurting, true); }
};

}  // namespace

QuantisedModel quantise_model(const Model& model, const std::shared_ptr<Device>& device, Trial& trial,
                              const std::vector<std::string>& f32_layers, const QuantiseProgress& progress) {
  QuantisedModel result;
  in_context(model.path(), [&] {
    const std::vector<Shape> shapes = model.input_shapes(trial.options());
    FloatNetwork given(modernised(model.network()), shapes);
    std::vector<bool> chosen = unnamed_products(given, f32_layers);
    Study study(std::move(given), device, trial, progress);
    if (const std::optional<Network> even = equalised(study.floats, study.calibration, study.hurting)) {
      Study other({*even, shapes}, device, trial, progress);
      if (other.hurting.size() == chosen.size() && other.hurting_layers() < study.hurting_layers())
        study = std::move(other);
    }
    const FloatNetwork& floats = study.floats;
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = chosen[i] && !study.hurting[i];
    if (const std::vector<bool> fewer = without_islands(floats, chosen); std::ranges::count(fewer, true) > 0)
      chosen = fewer;
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (!chosen[i]) result.float_layers.push_back(floats.layer_of(floats.products[i]).name);
    }
    result.calibration_samples = trial.calibration_samples().count;
    result.quantised_layers = std::ranges::count(chosen, true);
    if (result.quantised_layers == 0) fail("every layer would stay in floats, so there is nothing to gain");
    result.network = with_qdq(floats, study.calibration, chosen);
  });
  Model quantised(model.path(), result.network);
  result.comparison = trial.compare(quantised, progress);
  return result;
}

}  // namespace anyfer
