#pragma once

#include "graph/primitives/quantisation.hpp"
#include "quantise/weight_rounder.hpp"

namespace anyfer {

/// Of a product's input.
struct InputStatistics {
  std::vector<double> means;  ///< Of each channel.
  std::vector<float> peaks;   ///< Its greatest magnitude.
  WeightRounder rounder;
};

/// What the samples showed.
struct Calibration {
  std::vector<Quantisation> groups;
  std::vector<InputStatistics> inputs;
};

/// The network in QDQ form, with the products that are `chosen` quantised. Those read unsigned bytes, and have signed
/// weights with a scale for each output channel. The other products and the network's outputs get unrounded tensors.
Network with_qdq(const FloatNetwork& floats, const Calibration& calibration, const std::vector<bool>& chosen);

}  // namespace anyfer
