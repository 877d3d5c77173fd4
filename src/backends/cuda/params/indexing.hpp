#pragma once

#include "backends/cuda/params/loops.hpp"
#include "core/scalar.hpp"

namespace anyfer::cuda {

constexpr int kGatherThreads = 128;

/// For gather_vectors, the loop and the strides of the data and the output count vectors.
struct Gathering {
  Loop loop;
  Strided output, data, indices;  ///< The data's stride along the gathered axis is not among its strides.
  int length = 0, stride = 0;     ///< Of that axis.

  ANYFER_HOST_DEVICE int position(int64_t index) const {
    if (index < 0) index += length;
    return index < 0 ? 0 : index >= length ? length - 1 : static_cast<int>(index);
  }
};

/// An operand as lanes along one axis.
struct LaneOperand {
  Strided starts;
  int length = 0, stride = 0;
};

constexpr int kScatterSegment = 2048;  ///< A warp owns this much of a lane of the output, and looks at every update.

struct Scattering {
  Loop lanes;
  Divisor segments;
  LaneOperand output, data, indices, updates;
  ScalarOp combine = ScalarOp::cast;
};

constexpr int kTopKBatch = 4096;  ///< How many of a lane's largest are ranked at a time.

/// A block takes a lane.
struct Ranking {
  Loop lanes;
  LaneOperand output, input;
  Divisor lane_blocks;  ///< Of top_k_shared, where so many share a lane.
};

constexpr int kSharedRankingThreads = kWarpThreads * kWarpThreads;
constexpr int kMaxSharedRankingCount = kSharedRankingThreads / 2;

/// The shared memory of a kernel that ranks.
template <int kKeys>
struct RankingScratch {
  uint64_t keys[kKeys];
  int counts[256];
  int found, digit, beyond;
};

}  // namespace anyfer::cuda
