#pragma once

#include "backends/cuda/params/stem.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

struct StemChoice {
  StemConv params;
  int columns = 0;
  int64_t shared_bytes = 0;  ///< The parameters hold only where this is within a block's limit.
};

StemChoice stem_choice(const Step& step, int tile_height);

}  // namespace anyfer::cuda
