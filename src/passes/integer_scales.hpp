#pragma once

#include "core/tensor.hpp"

namespace anyfer {

/// The IntegerConv::weight_scales of a convolution's weights. Empty if a filter is not quantised.
Tensor integer_scales(const Tensor& weights);

}  // namespace anyfer
