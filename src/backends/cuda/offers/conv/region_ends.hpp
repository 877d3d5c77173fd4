#pragma once

#include "backends/cuda/params/ending.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

/// A region, as what its convolutions do and what follows.
struct EndedRegion {
  /// A convolution or a region, whose output is that of the step that followed, seen as an image.
  Step body;
  Ending ending;
};

/// Nothing unless the region's last step is one that an Ending can do.
std::optional<EndedRegion> split_ending(const Step& region);

/// For a convolution alone: planes, if it writes its sums as f32, and otherwise none.
Ending own_ending(const Step& step);

/// What is left of a region that a Quantise opens for a first layer, which then reads the floats itself: a convolution
/// or a region. Nothing for any other region.
std::optional<Step> without_opening(const Step& region);

/// The bytes that are written for each result of the convolution, where it would itself write so many.
double ended_bytes(const Ending& ending, int own_bytes);

}  // namespace anyfer::cuda
