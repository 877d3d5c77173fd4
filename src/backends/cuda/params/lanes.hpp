#pragma once

#include "backends/cuda/params/loops.hpp"

namespace anyfer::cuda {

constexpr int kLaneThreads = 256;
constexpr int kMaxHeldVectors = 4;  ///< The most of a lane that one thread keeps in registers.

/// Each lane is shared among `parts` threads of a block, which are `part_distance` apart. Both are powers of two.
struct Lanes {
  enum class Kind : uint8_t { sum, mean, product, max, min, argmax, argmin, softmax, expectation, normalise };
  Kind kind = Kind::sum;
  bool has_vector_output = false;
  Loop lanes;
  Strided input, output;
  int length = 0, input_stride = 0, output_stride = 0;
  int parts = 1, part_distance = 1;
  float epsilon = 0;
  const float *scale = nullptr, *shift = nullptr;  ///< An expectation's values are its scale.

  ANYFER_HOST_DEVICE int part_of(int thread) const { return thread / part_distance & (parts - 1); }
  ANYFER_HOST_DEVICE int lane_of(int block, int thread) const {
    return block * (kLaneThreads / parts) + (part_distance == 1 ? thread / parts : thread & (part_distance - 1));
  }
};

}  // namespace anyfer::cuda
