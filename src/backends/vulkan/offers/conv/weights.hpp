#pragma once

// A convolution's weights and biases in the order in which each shader reads them, padded with zeros. An integer
// convolution's weights count their steps.

#include "backends/vulkan/offers/conv/tiling.hpp"
#include "backends/vulkan/offers/offers.hpp"

namespace anyfer::vulkan {

/// f32 [group][tap][input][output], with the outputs of each of `groups` in whole runs.
Weights pack_by_tap(const Conv& conv, int64_t groups, WeightStore& store);

/// A vector that stands for zeros of the input follows the rows of ChannelRow. `shape` counts only where the tiling
/// uses matrices.
Weights pack_tiles(const Conv& conv, const Tiling& tiling, const MatrixShape& shape, WeightStore& store);

}  // namespace anyfer::vulkan
