#pragma once

// conv_direct: each lane loads its part of both factors straight into registers, as vectors of eight input channels.
// A step multiplies 32 channels of one tap.

#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

// X(a warp's rows, its columns, the steps whose loads are in flight together, registers)
/// The block's warps have rows of their own.
#define ANYFER_DIRECT_CONVS(X) \
  X(16, 32, 1, 64) X(16, 32, 2, 96) X(16, 32, 3, 96) X(16, 32, 5, 168) X(16, 64, 2, 144) X(32, 64, 2, 208)
/// The block's warps share the steps of the same outputs.
#define ANYFER_SPLIT_CONVS(X) X(16, 32, 1, 80) X(16, 32, 3, 128)

constexpr int kDirectChannels = 32;
constexpr int kDirectWarps = 4, kMostSplitWarps = 16;

struct DirectConv {
  Sliding sliding;
  Image input;
  Epilogue epilogue;
  const void* weights = nullptr;  ///< f16 [column tile][step][column][kDirectChannels]
  Box pixels;                     ///< Of the output.
  Divisor column_tiles, slices;   ///< Steps are numbered by tap, and then by slice of the channels.
  int steps = 0, inputs = 0, outputs = 0;

  /// What a step reads, from a window's first tap.
  struct Source {
    Pixel tap;
    int channel;
  };

  ANYFER_HOST_DEVICE Source source_of(int step) const {
    const int slice = slices.take(step);
    return {sliding.tap_offset(step), slice * kDirectChannels};
  }
};

}  // namespace anyfer::cuda
