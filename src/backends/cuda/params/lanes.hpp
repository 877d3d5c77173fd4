#pragma once

#include "backends/cuda/params/loops.hpp"
#include "core/activation.hpp"

namespace anyfer::cuda {

constexpr int kLaneThreads = 256;
constexpr int kMaxHeldVectors = 4;  ///< The most of a lane that one thread keeps in registers.

/// Each lane is shared among parts() threads of a block, which are part_distance() apart.
struct Lanes {
  // clang-format off
  enum class Kind : uint8_t {
    sum, mean, product, max, min, argmax, argmin, norm, softmax, expectation, normalise, spread, standardising
  };
  // clang-format on
  Kind kind = Kind::sum;
  bool has_vector_output = false;
  Loop lanes;
  Strided input, output;
  int length = 0, input_stride = 0, output_stride = 0;
  int abreast_stride = 0;  ///< In the output, between the lanes of a vector, where a thread takes eight side by side.
  int part_bits = 0, distance_bits = 0;
  float epsilon = 0;
  Activation activation;
  const float *scale = nullptr, *shift = nullptr;  ///< An expectation's values are its scale.

  ANYFER_HOST_DEVICE int parts() const { return 1 << part_bits; }
  ANYFER_HOST_DEVICE int part_distance() const { return 1 << distance_bits; }
  ANYFER_HOST_DEVICE int part_of(int thread) const { return thread >> distance_bits & (parts() - 1); }
  ANYFER_HOST_DEVICE int lane_of(int block, int thread) const {
    return block * (kLaneThreads >> part_bits) +
           (distance_bits == 0 ? thread >> part_bits : thread & (part_distance() - 1));
  }
};

constexpr int kMaxRowThreads = 512;  ///< Of a block of NormalisedRows.
constexpr int kMaxRowsAtOnce = 4;

/// Normalises f16 lanes of whole vectors, here called rows. A team has a thread for each vector of a row, rounded up to
/// a power of two within a warp, or else to whole warps. It takes one row or kMaxRowsAtOnce, a block's teams apart.
struct NormalisedRows {
  Lanes lanes;  ///< Its parts mean nothing.
  Divisor team_threads;
  int block_teams = 1;
  bool is_backwards = false;  ///< See Launch.
};

}  // namespace anyfer::cuda
