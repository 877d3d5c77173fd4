#pragma once

// A convolution's weights and biases in the order in which each shader reads them, padded with zeros.

#include "backends/vulkan/offers/conv/tiling.hpp"
#include "backends/vulkan/offers/offers.hpp"

namespace anyfer::vulkan {

/// f32 [group][tap][input][output], with the outputs of each of `groups` in whole runs.
Weights pack_by_tap(const Conv& conv, int64_t groups, WeightStore& store);

/// A vector of zeros follows the biases. `shape` counts only where the tiling uses matrices.
Weights pack_tiles(const Conv& conv, const Tiling& tiling, const MatrixShape& shape, WeightStore& store);

}  // namespace anyfer::vulkan
