#pragma once

// conv_plain and conv_tf32: convolution at f32's accuracy. A warp sums a tile of pixels by output channels, over all
// the depth or over a share of it. The depth is counted in quads of four input channels, by tap and then by channel,
// and a step multiplies four quads. For each step, lane l loads quad l % 4 of rows and columns l / 4 + 8i.

#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

// X(a warp's rows, its columns, registers)
#define ANYFER_FLOAT_CONVS(X) X(16, 32, 128) X(32, 16, 128) X(32, 32, 168) X(64, 32, 248)

constexpr int kQuad = 4, kStepQuads = 4;
/// Floats from one row or column of a step to the next in shared memory. The spare quad keeps them in different banks.
constexpr int kStepPitch = (kStepQuads + 1) * kQuad;

/// A warp's shared memory holds a step's factors, and at the end its sums as [row][column].
ANYFER_HOST_DEVICE constexpr int float_warp_floats(int rows, int columns) {
  const int factors = (rows + columns) * kStepPitch, sums = rows * (columns + kQuad);
  return factors > sums ? factors : sums;
}

struct FloatConv {
  Sliding sliding;
  Image input;
  Epilogue epilogue;
  const void* weights = nullptr;  ///< f32 [group][column tile][step][column][quad of the step][channel of the quad]
  Box pixels;                     ///< Of the output.
  Divisor column_tiles;           ///< Of a group.
  Divisor groups;
  Divisor tap_quads;
  Divisor sharing;  ///< So many neighbouring warps take turns at the steps of one tile.
  int steps = 0;
  int inputs = 0, outputs = 0;                             ///< Channels in a group.
  bool has_input_quads = false, has_output_quads = false;  ///< Whether those are in whole, aligned vectors.
  /// Without tensor cores, the steps of bytes and whole weights are multiplied as floats, which is exact up to 2^24.
  Requantisation integer;

  /// What a quad reads, from a window's first tap.
  struct Source {
    Pixel tap;
    int channel;
    int count;  ///< Of the channels from there to the group's end. None for the quads that fill up the last step.
  };

  ANYFER_HOST_DEVICE Source source_of(int quad) const {
    const int channel = tap_quads.take(quad) * kQuad;
    const Pixel tap = sliding.tap_offset(quad);
    return {tap, channel, tap.image == 0 ? inputs - channel : 0};
  }
};

}  // namespace anyfer::cuda
