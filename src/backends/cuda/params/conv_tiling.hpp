#pragma once

// How the tensor-core kernels cut up a convolution.
//
// A block computes tiles: boxes of output pixels, times a fixed range of output channels, its columns. For each tile it
// loads patches of the input into shared memory, one chunk of channels at a time, in one of two ways:
//   with a halo   one patch holds all that the tile reads, and every tap of the window is taken from it;
//   tap by tap    a pass for each tap loads just the pixels that this tap reads.
// Tensor cores read eight neighbouring pixels at once. So under a horizontal stride, a patch with a halo is stored as
// phases: for stride 2, the even columns and then the odd ones.
//
// An iteration handles one chunk of one pass. A step multiplies a slice of one tap: 16 channels of f16, or 32 of
// bytes. Integer weights that pass a signed byte are the sum of two parts, each with its own passes.

#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

constexpr int kStepChannels = 16;
constexpr int kColumnStepBytes = kStepChannels * 2;  ///< The weights of one column in one step.

struct ConvTiling {
  Sliding sliding;
  Box tile;             ///< Its pixels.
  Box tiles;            ///< How many there are along each axis.
  Box patch;            ///< The pixels of one phase.
  Pixel patch_spacing;  ///< The distance in the input between neighbours in a phase.
  Pixel tile_spacing;   ///< The distance in a phase between the first taps of neighbouring outputs.
  int phases = 1;
  int taps = 1;          ///< In one pass.
  int slices = 1;        ///< Of the input channels, rounded up.
  int chunk_slices = 1;  ///< In a whole chunk.
  int steps = 1;         ///< Numbered by part, pass, slice, then tap, whatever the size of a chunk.
  int iterations = 1;
  int second_part_at = 0;  ///< Its first step, if there is one.

  ANYFER_HOST_DEVICE Pixel tile_origin(int number) const { return tiles.pixel(number) * tile.size(); }

  /// Where pixel `number` of a phase comes from, relative to the patch's origin.
  ANYFER_HOST_DEVICE Pixel patch_source(int phase, int number) const {
    return patch.pixel(number) * patch_spacing + Pixel{0, 0, phase};
  }

  /// The place in a patch of the first tap of the tile's pixel `number`.
  ANYFER_HOST_DEVICE int patch_place(int number) const { return patch.number(tile.pixel(number) * tile_spacing); }

  /// How much further on tap `tap` of a pass is, where phases are `phase_pixels` apart.
  ANYFER_HOST_DEVICE int tap_distance(int tap, int phase_pixels) const {
    const Pixel offset = sliding.tap_offset(tap);
    return offset.x % patch_spacing.x * phase_pixels + patch.number({0, offset.y, offset.x / patch_spacing.x});
  }
};

/// Walks through a tile's iterations. It divides nothing, as a single thread may have to keep ahead of the tensor
/// cores.
struct Iteration {
  Pixel tap;  ///< Where the pass starts, from the tile's first tap.
  int first_slice = 0, first_step = 0;

  ANYFER_HOST_DEVICE int slices(const ConvTiling& tiling) const {
    const int left = tiling.slices - first_slice;
    return left < tiling.chunk_slices ? left : tiling.chunk_slices;
  }

  /// After the last iteration, it starts again and returns false.
  ANYFER_HOST_DEVICE bool advance(const ConvTiling& tiling) {
    const Sliding& sliding = tiling.sliding;
    first_step += slices(tiling) * tiling.taps;
    first_slice += tiling.chunk_slices;
    if (first_step == tiling.steps) {
      *this = {};
      return false;
    }
    if (first_step == tiling.second_part_at) tap = {}, first_slice = 0;
    if (first_slice < tiling.slices) return true;
    first_slice = 0;
    tap.x += sliding.dilation.x;
    if (tap.x == sliding.window.width.value * sliding.dilation.x) tap = {0, tap.y + sliding.dilation.y, 0};
    return true;
  }
};

/// Tensor cores leave columns 2t and 2t + 1 of every eight with thread t of a quad. The weights' columns are permuted
/// in pieces of 32, and a last one of 16, so that a thread holds neighbouring channels of each piece and stores one
/// vector.
ANYFER_HOST_DEVICE constexpr int piece_width(int warp_columns, int piece) {
  return warp_columns - 32 * piece < 32 ? 16 : 32;
}

/// The output channel, among a warp's, that a column of its product computes.
ANYFER_HOST_DEVICE constexpr int channel_of_column(int warp_columns, int column) {
  const int piece = column / 32, run = piece_width(warp_columns, piece) / 4;
  return 32 * piece + column % 8 / 2 * run + column % 32 / 8 * 2 + column % 2;
}

/// Eight bytes are too short a store. So where results are bytes, channels are permuted once more in each whole pair of
/// pieces, and a thread's two runs lie side by side. This is the channel that stands in the place of another.
constexpr int paired_channel(int warp_columns, int place) {
  return place >= warp_columns / 64 * 64 ? place
                                         : place / 64 * 64 + place % 32 / 8 * 16 + place % 64 / 32 * 8 + place % 8;
}

/// The channel for the depth of a product whose left factors are the bytes that such columns became: a step takes a
/// piece, and each half of it has four channels of every run. A last piece of 16 fills half a step, and the rest gets
/// -1.
constexpr int channel_of_byte_depth(int warp_columns, int depth) {
  const int piece = depth / 32, run = piece_width(warp_columns, piece) / 4, in_run = depth % 32 / 16 * 4 + depth % 4;
  return in_run < run ? 32 * piece + depth % 16 / 4 * run + in_run : -1;
}

/// The place of a weight, in halves, within its step: 8x8 matrices that ldmatrix and wgmma both read without conflicts.
ANYFER_HOST_DEVICE constexpr int weight_place(int column, int depth) {
  return column / 8 * 128 + depth / 8 * 64 + column % 8 * 8 + depth % 8;
}

}  // namespace anyfer::cuda
