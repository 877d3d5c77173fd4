#pragma once

// A tile of a product in true f32, on no more than any GPU has.

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/params/plain_products.hpp"

namespace anyfer::cuda {

constexpr int kShare = 4;  // A thread loads this many elements of each operand at a time, and sums this many squared.

/// The part of one product that a block computes.
struct Tile {
  int product, first_row, first_column;

  ANYFER_INLINE explicit Tile(const PlainProduct& sizes) : product(blockIdx.x) {
    first_column = sizes.column_tiles.take(product) * kPlainTile;
    first_row = sizes.row_tiles.take(product) * kPlainTile;
  }

  /// The thread's `i`th row to load. Neighbouring threads load neighbouring depths of a row.
  ANYFER_INLINE int loaded_row(int i) const { return first_row + threadIdx.x / kPlainDepth + 16 * i; }
  /// Where in the tile the thread's square of sums starts.
  ANYFER_INLINE static int summed_row() { return threadIdx.x / 16 * kShare; }
  ANYFER_INLINE static int summed_column() { return threadIdx.x % 16 * kShare; }
};

/// left(i, depth) is an element of the thread's `i`th row. Each function is called only inside the matrices.
template <class Left, class Right>
ANYFER_INLINE void add_tile_product(const PlainProduct& sizes, const Tile& tile, const Left& left, const Right& right,
                                    float (&sums)[kShare][kShare]) {
  auto* lefts = shared<float[kPlainPitch]>();  // [depth][row]
  auto* rights = lefts + kPlainDepth;          // [depth][column]
  const int left_depth = threadIdx.x % kPlainDepth, right_depth = threadIdx.x / kPlainTile;
  const int right_column = threadIdx.x % kPlainTile;
  float next_left[kShare], next_right[kShare];
  const auto fetch = [&](int first) {
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const int column = tile.first_column + right_column, depth = first + right_depth + kShare * i;
      next_left[i] =
          first + left_depth < sizes.depth && tile.loaded_row(i) < sizes.rows ? left(i, first + left_depth) : 0;
      next_right[i] = depth < sizes.depth && column < sizes.columns ? right(depth, column) : 0;
    }
  };

  const int row = Tile::summed_row(), column = Tile::summed_column();
  fetch(0);
  for (int first = 0; first < sizes.depth; first += kPlainDepth) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      lefts[left_depth][tile.loaded_row(i) - tile.first_row] = next_left[i];
      rights[right_depth + kShare * i][right_column] = next_right[i];
    }
    __syncthreads();
    fetch(first + kPlainDepth);
#pragma unroll
    for (int depth = 0; depth < kPlainDepth; ++depth) {
      const float4 a = reinterpret_cast<float4&>(lefts[depth][row]),
                   b = reinterpret_cast<float4&>(rights[depth][column]);
      const float as[] = {a.x, a.y, a.z, a.w}, bs[] = {b.x, b.y, b.z, b.w};
#pragma unroll
      for (int i = 0; i < kShare * kShare; ++i) sums[i / kShare][i % kShare] += as[i / kShare] * bs[i % kShare];
    }
  }
}

/// Calls store(row, column, sum) for the sums inside the product.
template <class Store>
ANYFER_INLINE void store_tile(const PlainProduct& sizes, const Tile& tile, const float (&sums)[kShare][kShare],
                              const Store& store) {
  const int row = Tile::summed_row(), column = Tile::summed_column();
#pragma unroll
  for (int i = 0; i < kShare * kShare; ++i) {
    const int at_row = tile.first_row + row + i / kShare, at_column = tile.first_column + column + i % kShare;
    if (at_row < sizes.rows && at_column < sizes.columns) store(at_row, at_column, sums[i / kShare][i % kShare]);
  }
}

}  // namespace anyfer::cuda
