#pragma once

#include "backends/cuda/params/tensor_convs.hpp"

namespace anyfer::cuda {

// The instantiations: X(inputs, outputs, registers)
#define ANYFER_BACK_TO_BACKS(X) \
  X(64, 64, 128) X(96, 96, 168) X(128, 64, 168) X(64, 128, 168) X(128, 128, 255) X(192, 192, 255) X(128, 256, 255)

/// Two 1x1 convolutions with any number of hidden channels between them, as in a transformer's MLP or from one of
/// ResNet's blocks to the next. A warpgroup keeps 64 pixels' inputs and the second's sums in registers. It computes the
/// hidden channels a chunk at a time, and multiplies each chunk straight into those sums.
///
/// Every image is one row of pixels. Block b takes every `blocks`th tile, which has 64 pixels for each warpgroup.
struct BackToBack {
  static constexpr int kChunk = 64;
  static constexpr int kMaxStages = 16;
  static constexpr int kStagesAt = 2 * kMaxStages * 8;  ///< After each stage's two barriers.

  Image input;
  Epilogue first, second;  ///< The first's output has no data unless other steps read it.
  /// f16 [chunk][step][weight_place], with their depths in the order of channel_of_column.
  const void *first_weights = nullptr, *second_weights = nullptr;
  int inputs = 0, hidden = 0, outputs = 0;  ///< Channels.
  int chunks = 0;
  int stages = 0;   ///< Of the ring. If there are as many as chunks, it is filled only once.
  int bias_at = 0;  ///< The first's follows the ring in shared memory.
  int tiles = 0, tile_pixels = 0, blocks = 0;
  bool is_backwards = false;  ///< See Launch.

  /// A stage has a chunk's share of the first's weights, and then of the second's.
  ANYFER_HOST_DEVICE static constexpr int weight_bytes(int channels) { return channels * kChunk * 2; }
  ANYFER_HOST_DEVICE static constexpr int stage_bytes(int inputs, int outputs) {
    return weight_bytes(inputs + outputs);
  }

  ANYFER_HOST_DEVICE int pixels() const { return input.size.x; }
  ANYFER_HOST_DEVICE bool streams() const { return stages < chunks; }
  /// How many chunks after its use a stage is filled again. Warpgroups may be that far apart without waiting. A warp
  /// holds two stages at once, and one more is on its way.
  ANYFER_HOST_DEVICE int lag() const { return (stages - 2) / 2; }
  ANYFER_HOST_DEVICE int tiles_from(int first) const { return (tiles - 1 - first) / blocks + 1; }

  /// Beyond the image for a tile that does not exist.
  ANYFER_HOST_DEVICE int first_pixel(int tile) const {
    return tile >= tiles ? pixels() : (is_backwards ? tiles - 1 - tile : tile) * tile_pixels;
  }
};

}  // namespace anyfer::cuda
