#pragma once

#include "backends/cuda/params/conv_neighbours.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

enum class NeighbourKind : uint8_t { normalising, scaling, gated };

/// A pair of steps as a convolution and the work beside it. NeighbourConv gives the formulas.
struct ConvWithNeighbour {
  NeighbourKind kind;
  Step conv;             ///< With the pair's image and output, and any residual and activation.
  NeighbourConv params;  ///< Without `wgmma` and the addresses.
  int image = 0, residual = -1, scale = -1, shift = -1;  ///< Which of the pair's inputs those are.
};

/// Nothing if no kernel has the pair's form.
std::optional<ConvWithNeighbour> match_neighbour(const Step& pair);

}  // namespace anyfer::cuda
