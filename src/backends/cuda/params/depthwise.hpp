#pragma once

// Depthwise convolution of f16 or bytes with a square window. A thread sums a tile of pixels for a pair of channels, so
// that each input is loaded and widened once for many taps. Neighbouring threads take neighbouring pairs. A mean pool
// is the same with weights of 1.

#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

// X(the window's side, the stride, a tile's rows, its columns, registers)
// clang-format off
#define ANYFER_DEPTHWISE_TILES(X)                          \
  X(3, 1, 2, 2, 64)  X(3, 1, 4, 4, 96)  X(3, 1, 4, 7, 128) \
  X(3, 2, 1, 2, 64)  X(3, 2, 2, 4, 96)  X(3, 2, 2, 7, 128) \
  X(5, 1, 2, 2, 128) X(5, 1, 4, 4, 128) X(5, 1, 4, 7, 168) \
  X(5, 2, 1, 2, 128) X(5, 2, 2, 7, 200)                    \
  X(7, 1, 2, 2, 200) X(7, 1, 4, 4, 168) X(7, 1, 4, 7, 248) \
  X(7, 2, 2, 4, 200) X(9, 1, 2, 7, 200) X(9, 2, 2, 4, 248)
#define ANYFER_BYTE_DEPTHWISE_TILES(X)                                                 \
  X(3, 1, 2, 2, 64)  X(3, 1, 4, 4, 96)  X(3, 2, 1, 2, 64)  X(3, 2, 2, 4, 96) \
  X(5, 1, 2, 2, 128) X(5, 1, 4, 4, 128) X(5, 2, 1, 2, 128) X(7, 1, 4, 4, 168)
#define ANYFER_MEAN_POOL_TILES(X) X(3, 1, 4, 4, 80) X(3, 2, 2, 4, 80)
// clang-format on

constexpr int kDepthwiseThreads = 128;

struct TiledDepthwise {
  Image input;
  Epilogue epilogue;
  const void* weights = nullptr;  ///< Pairs of f32: see first_weight.
  Pixel start;                    ///< The first tap of the first output: minus the padding.
  Box tiles;
  Divisor pairs;  ///< Of channels.
  int threads = 0;
  bool is_backwards = false;  ///< See Launch.
  Requantisation integer;     ///< The sums of steps and whole weights are exact as floats.

  /// Where the first tap of a pair of channels is. The next is a warp's width further on, which is a constant.
  ANYFER_HOST_DEVICE static constexpr int first_weight(int pair, int taps) {
    return pair / kWarpThreads * taps * kWarpThreads + pair % kWarpThreads;
  }
};

}  // namespace anyfer::cuda
