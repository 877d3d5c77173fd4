#pragma once

#include "backends/cuda/offers/conv/choices.hpp"

namespace anyfer::cuda {

/// For a region of a copy and the 1x1 convolution that reads it beside other channels. There are none for any other.
ConvChoices joined_choices(const Step& region, const Limits& limits);

}  // namespace anyfer::cuda
