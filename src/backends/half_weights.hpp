#pragma once

#include "core/tensor.hpp"

namespace anyfer {

/// A convolution's weights as f16, each rounded up or down so that the errors of a filter nearly cancel. Its inputs
/// mostly have one sign, so the sum of those errors is most of what rounding costs a narrow layer: taking the nearest
/// f16 moves YOLOX-nano's scores three times as far. Long filters, which hold most weights and would be slow to
/// balance, do take the nearest.
Tensor balanced_halves(const Tensor& weights);

}  // namespace anyfer
