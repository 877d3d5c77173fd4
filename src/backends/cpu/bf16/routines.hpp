#pragma once

// The inner loops of bf16 convolution, for each kind of instruction that multiplies bf16. Strides count elements.

#include "backends/cpu/simd/routines.hpp"

namespace anyfer::cpu {

/// The upper half of a float's bits.
using Bf16 = uint16_t;

/// A tile, as AMX defines it, is 16 rows of a chunk of 32 numbers. A block of sums is at most two tiles each way.
constexpr int kTileSide = 16, kChunk = 32, kTileElements = kTileSide * kChunk, kBlockSide = 2 * kTileSide;
/// Elements of a pixel that was gathered from planes.
constexpr int kThinPitch = 4;

/// sums[r][c] = the sum over each chunk j and k < kChunk of first_row[r * row_step + chunk_offsets[j] + k] times
/// weights[j][c / 16][k / 2][c % 16][k % 2].
struct Bf16Product {
  const Bf16* first_row;
  int64_t row_step;
  const int64_t* chunk_offsets;
  int64_t chunks;
  const Bf16* weights;   ///< Aligned.
  int rows, columns;     ///< One or two tiles each.
  int prefetched_lines;  ///< Of what is upcoming, with each chunk.
};

/// Pixels, whose channels lie in chunks that are `chunk_step` apart.
struct Bf16Pixels {
  Bf16* data;
  int64_t pixel_step, chunk_step;
};

struct Bf16Routines {
  const char* name;
  double cycles_per_tile;  ///< For the product of two tiles, where an f32 vector's multiply-add counts as one.

  /// From [pixel][channel], with neighbouring channels.
  void (*round_pixels)(Matrix<const float> from, int64_t pixels, int64_t channels, Bf16Pixels to);
  /// From [pixel][channel], with neighbouring pixels, to to[pixel][kThinPitch]. Missing channels are zero.
  void (*round_planes)(Matrix<const float> from, int64_t pixels, int64_t channels, Bf16* to);
  /// A thread calls these around its products.
  void (*begin)();
  void (*end)();
  /// Gives sums[row][kBlockSide], aligned.
  void (*multiply)(const Bf16Product&, Upcoming&, float* sums);
};

/// To the nearest, with ties to even.
Bf16 round_to_bf16(float value);

bool has_bf16_instructions();

/// Those that this processor can run. Without bf16 instructions it is an emulation, so that any machine tests the
/// kernel. The first call asks Linux for the use of AMX, which enlarges the whole process's signal frames.
const std::vector<Bf16Routines>& supported_bf16_routines();

}  // namespace anyfer::cpu
