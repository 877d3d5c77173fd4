#pragma once

#include <optional>

#include "quantise/qdq.hpp"

namespace anyfer {

/// Cross-layer equalisation: an equal network in which the channels that the `hurting` products read have more alike
/// ranges, so that one scale suits them all. A convolution's filters are scaled, and its readers take that back. That
/// needs layers between them which commute with a positive factor, such as ReLU. Nothing if there are no such.
std::optional<Network> equalised(const FloatNetwork& floats, const Calibration& calibration,
                                 const std::vector<bool>& hurting);

}  // namespace anyfer
