#pragma once

#include <functional>

#include "quantise/qdq.hpp"
#include "runtime/model.hpp"

namespace anyfer {

/// Inputs for a model: a tensor for each of its ports, for each of `count` runs.
struct Samples {
  size_t count = 0;
  std::function<std::vector<Tensor>(size_t)> inputs;
  /// The same with each picture cut to fill the input. In a flat border all pixels round alike, which would count as
  /// much noise although nothing is found there.
  std::function<std::vector<Tensor>(size_t)> unpadded_inputs;
};

/// Called after each piece of work. It may throw to stop.
using QuantiseProgress = std::function<void(const std::string& activity, size_t done, size_t total)>;

/// Runs variants of a float network on samples.
struct Calibrator {
  const FloatNetwork& floats;
  std::shared_ptr<Device> device;
  PlanOptions options;
  Samples samples;
  QuantiseProgress progress;

  /// Fails if a tensor that would be quantised is not finite.
  Calibration calibrate() const;

  /// For each product, the error that quantising it alone causes in the results of the last products: its mean square,
  /// as a share of their variance.
  std::vector<double> measure_noise(const Calibration& calibration) const;
};

}  // namespace anyfer
