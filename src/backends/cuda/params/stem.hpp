#pragma once

#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

// X(a block's columns)
#define ANYFER_STEM_CONVS(X) X(16) X(32) X(48) X(64)

constexpr int kStemThreads = 128;
constexpr int kStemWidth = 32;  ///< Of a tile. A warp takes a row of it at a time.
constexpr int kStemRun = 4;     ///< The pixels of a patch that a thread loads at once.

/// Pixels are padded to four channels, so a step takes four taps; thread t of a quad holds tap t.
constexpr int kStemChannels = 4, kStemStepTaps = 4;
ANYFER_HOST_DEVICE constexpr int stem_tap_of_depth(int depth) { return depth % 8 / 2; }
ANYFER_HOST_DEVICE constexpr int stem_channel_of_depth(int depth) { return depth / 8 * 2 + depth % 2; }

/// Of bytes it takes eight, tap by tap, and thread t holds taps t and t + 4.
constexpr int kStemByteStepTaps = 8;

/// Shared memory holds the weights, each tap's place, and the patch: all that a tile reads, widened to whole runs.
struct StemConv {
  Sliding sliding;
  Image input;
  Epilogue epilogue;
  const void* weights = nullptr;  ///< f16 or i8 [column tile][step][weight_place]
  int inputs = 0, outputs = 0, steps = 0;
  Divisor column_tiles;
  Box tiles;
  int tile_height = 0;
  int margin = 0;  ///< The pixels of a patch's row before its first tap.
  Divisor row_runs;
  int runs = 0;
  bool has_aligned_planes = false;  ///< Whether a run is one vector in each channel.
  int tap_places_at = 0, patch_at = 0;
  int part_taps = 0;  ///< In whole steps. Integer weights may have two parts.
  /// An input of floats is rounded as it is read, and the padding is the zero point.
  Requantisation integer;

  ANYFER_HOST_DEVICE Pixel tile_origin(int tile) const { return tiles.pixel(tile) * Pixel{1, tile_height, kStemWidth}; }
  ANYFER_HOST_DEVICE Pixel patch_origin(Pixel tile) const { return sliding.first_tap(tile) + Pixel{0, 0, -margin}; }
  ANYFER_HOST_DEVICE int place_of(Pixel in_patch) const { return in_patch.y * row_runs.value * kStemRun + in_patch.x; }

  ANYFER_HOST_DEVICE Pixel run_start(int run) const {
    const int x = row_runs.take(run);
    return {0, run, x * kStemRun};
  }

  /// The taps that fill up the last step repeat the first, with weights of zero.
  ANYFER_HOST_DEVICE int tap_place(int tap) const {
    if (tap >= part_taps) tap -= part_taps;
    return place_of(sliding.tap_offset(tap < sliding.window.count() ? tap : 0)) + margin;
  }
};

}  // namespace anyfer::cuda
