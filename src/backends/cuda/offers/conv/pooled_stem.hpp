#pragma once

#include "backends/cuda/params/ending.hpp"
#include "backends/cuda/params/pooled_stem.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

/// For a region that suits the kernel, in bands of so many rows. It lacks the addresses.
PooledStem pooled_stem_params(const Step& region, const Ending& ending, int64_t band_rows);
/// For the kernel whose window has this side.
Tensor pack_pooled_stem(const Conv& conv, int side);
Tensor pooled_stem_table(const Conv& conv);

}  // namespace anyfer::cuda
