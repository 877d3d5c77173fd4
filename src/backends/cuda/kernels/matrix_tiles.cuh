#pragma once

// Tiles of halves in shared memory, with rows pitch_of(kColumns) apart, as the tensor cores read them.

#include "backends/cuda/kernels/matrix.cuh"
#include "backends/cuda/kernels/mma.cuh"

namespace anyfer::cuda {

/// As copy_tile, for rows that are whole, aligned runs of kRun halves. A thread keeps to one column of those.
template <int kColumns, int kRun>
ANYFER_INLINE void copy_runs(int to, const Matrix& from, int first_row, int rows, int first_column) {
  constexpr unsigned kRuns = kColumns / kRun;
  const Matrices& all = from.all;
  const int step = blockDim.x / kRuns, column = threadIdx.x % kRuns * kRun;
  const int inside = first_column + column < all.columns ? all.rows - first_row : 0;
  int row = threadIdx.x / kRuns;
  if (row >= step) return;
  const __half* source =
      static_cast<const __half*>(all.batch.data) + from.offset(first_row + row, first_column + column);
#pragma unroll 2
  for (; row < rows; row += step, source += step * all.row_stride) {
    const int place = to + tile_bytes(row, kColumns) + 2 * column;
    kRun == kVectorHalves ? copy_vector(place, source, row < inside) : copy_pair(place, source, row < inside);
  }
}

/// Starts the block's copy of a part of a matrix to the tile at byte `to`, with zeros beyond the matrix.
/// `overflow` is the step's flag.
template <int kColumns>
ANYFER_INLINE void copy_tile(int to, const Matrix& from, uint32_t* overflow, int first_row, int rows,
                             int first_column = 0) {
  const Matrices& all = from.all;
  if (all.has_row_vectors) return copy_runs<kColumns, kVectorHalves>(to, from, first_row, rows, first_column);
  if (all.has_row_pairs && blockDim.x >= kColumns / 2)
    return copy_runs<kColumns, 2>(to, from, first_row, rows, first_column);
#pragma unroll 2
  for (unsigned i = threadIdx.x; i < rows * (kColumns / 2U); i += blockDim.x) {
    const int row = i / (kColumns / 2), column = i % (kColumns / 2) * 2;
    const auto element = [&](int at) {
      return first_row + row < all.rows && at < all.columns ? from.load(first_row + row, at) : 0.0F;
    };
    const float pair[] = {element(first_column + column), element(first_column + column + 1)};
    *shared<__half2>(to + tile_bytes(row, kColumns) + 2 * column) = __floats2half2_rn(pair[0], pair[1]);
    check_range(overflow, pair);
  }
}

/// Like load_matrices, but each matrix arrives transposed.
ANYFER_INLINE void load_transposed_matrices(uint32_t (&matrices)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(address)
               : "memory");
}

/// Loads the 16 x 16 square at a row and a column of the tile at byte `tile`, as four matrices. With kDownFirst they
/// are top left, bottom left, top right and bottom right; otherwise the middle two change places.
template <int kColumns, bool kDownFirst, bool kTransposes>
ANYFER_INLINE void load_square(uint32_t (&matrices)[4], int tile, int row, int column) {
  const int lane = threadIdx.x % kWarpThreads, second = lane / 8 % 2 * 8, third = lane / 16 * 8;
  const int own = tile_bytes(lane % 8 + (kDownFirst ? second : third), kColumns) + 2 * (kDownFirst ? third : second);
  const uint32_t address = shared_address(own) + tile + tile_bytes(row, kColumns) + 2 * column;
  kTransposes ? load_transposed_matrices(matrices, address) : load_matrices(matrices, address);
}

/// The left operand of multiply(), from a tile that is [row][depth], or else [depth][row].
template <int kColumns, bool kDepthIsInner>
ANYFER_INLINE void load_left(uint32_t (&matrices)[4], int tile, int row, int depth) {
  load_square<kColumns, kDepthIsInner, !kDepthIsInner>(matrices, tile, kDepthIsInner ? row : depth,
                                                       kDepthIsInner ? depth : row);
}

/// The right operands of two multiply() calls, from a tile that is [column][depth], or else [depth][column].
template <int kColumns, bool kDepthIsInner>
ANYFER_INLINE void load_right(uint32_t (&matrices)[4], int tile, int column, int depth) {
  load_square<kColumns, !kDepthIsInner, !kDepthIsInner>(matrices, tile, kDepthIsInner ? column : depth,
                                                        kDepthIsInner ? depth : column);
}

/// sums[16 x 16] += left * right. A lane holds rows lane / 4 and 8 more, and columns lane % 4 * 2 and 1, 8 and 9 more.
struct SquareSums {
  float at[8] = {};

  ANYFER_INLINE void add_product(const uint32_t (&left)[4], const uint32_t (&right)[4]) {
    multiply(at, left, right[0], right[1]);
    multiply(at + 4, left, right[2], right[3]);
  }

  /// Which of the lane's two rows element `i` is in.
  ANYFER_INLINE static int half_of(int i) { return i / 2 % 2; }
  ANYFER_INLINE static int row_of(int i) { return threadIdx.x % kWarpThreads / 4 + 8 * half_of(i); }
  ANYFER_INLINE static int column_of(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }
};

}  // namespace anyfer::cuda
