#pragma once

#include "backends/cuda/params/matrices.hpp"

namespace anyfer::cuda {

constexpr int kMatMulThreads = 128;
constexpr int kMatMulTile = 64;  ///< A block's rows, its columns, and the depth of a stage.
constexpr int kMatMulSlots = 3;
constexpr int kMatMulSlotBytes = 2 * tile_bytes(kMatMulTile, kMatMulTile);

/// Each input is given with the axis along which it is best read as its columns; the kernel's name says which that is.
struct TensorMatMul {
  Loop batch;
  Matrices left, right, output;
  Divisor column_tiles, row_tiles;
  int depth = 0;
  bool has_output_vectors = false;  ///< Whether that is f16 in whole, aligned vectors, down its columns if it can be.
};

constexpr int kDirectMatMulWarps = 8;
constexpr int kDirectMatMulTile = 16;

/// For small matrices of f16 with any strides. A warp takes a tile straight from global memory, or all of a block's
/// warps share the depth of one.
struct DirectMatMul {
  Loop batch;
  Matrices left, right, output;
  Divisor column_tiles, row_tiles;
  int tiles = 0;
};

}  // namespace anyfer::cuda
