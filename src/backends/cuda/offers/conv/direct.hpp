#pragma once

#include "backends/cuda/params/direct_conv.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

/// For warps with so many columns, and without addresses.
DirectConv direct_params(const Step& step, int columns);

}  // namespace anyfer::cuda
