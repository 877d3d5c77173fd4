#pragma once

#include "backends/cuda/params/loops.hpp"

namespace anyfer::cuda {

constexpr int kLaneThreads = 256, kFewLanesThreads = 64;
constexpr int kMaxHeldVectors = 4;  ///< The most of a lane that one thread keeps in registers.

/// Each lane is shared among parts() threads of a block, which are part_distance() apart.
struct Lanes {
  enum class Kind : uint8_t { sum, mean, product, max, min, argmax, argmin, softmax, expectation, normalise };
  Kind kind = Kind::sum;
  bool has_vector_output = false;
  Loop lanes;
  Strided input, output;
  int length = 0, input_stride = 0, output_stride = 0;
  int part_bits = 0, distance_bits = 0;
  float epsilon = 0;
  const float *scale = nullptr, *shift = nullptr;  ///< An expectation's values are its scale.

  ANYFER_HOST_DEVICE int parts() const { return 1 << part_bits; }
  ANYFER_HOST_DEVICE int part_distance() const { return 1 << distance_bits; }
  ANYFER_HOST_DEVICE int part_of(int thread) const { return thread >> distance_bits & (parts() - 1); }
  ANYFER_HOST_DEVICE int lane_of(int block, int thread) const {
    return block * (kLaneThreads >> part_bits) +
           (distance_bits == 0 ? thread >> part_bits : thread & (part_distance() - 1));
  }
};

}  // namespace anyfer::cuda
