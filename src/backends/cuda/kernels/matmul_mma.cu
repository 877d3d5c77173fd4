// Products of two computed matrices on tensor cores. Each of four warps takes a quarter of the block's tile.

#include "backends/cuda/kernels/matrix_tiles.cuh"
#include "backends/cuda/params/tensor_matmul.hpp"

namespace anyfer::cuda {
namespace {

template <bool kLeftDepthIsInner, bool kRightDepthIsInner>
ANYFER_INLINE void multiply_tile(const TensorMatMul& params) {
  int product = blockIdx.x;
  const int first_column = params.column_tiles.take(product) * kMatMulTile;
  const int first_row = params.row_tiles.take(product) * kMatMulTile;
  const Index index = params.batch.index(product);
  const Matrix left(params.left, index), right(params.right, index), output(params.output, index);
  const int warp = threadIdx.x / kWarpThreads, row = warp / 2 * 32, column = warp % 2 * 32;
  const auto copy = [&](int to, const Matrix& from, bool depth_is_inner, int first, int depth) {
    copy_tile<kMatMulTile>(to, from, params.output.batch.overflow, depth_is_inner ? first : depth, kMatMulTile,
                           depth_is_inner ? depth : first);
  };

  SquareSums sums[2][2];
  wait_for_inputs();
  // Each round fills one slot, and multiplies from the next, which is the oldest.
  constexpr int kAhead = (kMatMulSlots - 1) * kMatMulTile;
  for (int depth = -kAhead, slot = 0; depth < params.depth; depth += kMatMulTile) {
    wait_for_copies(kMatMulSlots - 2);
    __syncthreads();
    if (depth + kAhead < params.depth) {
      copy(slot, left, kLeftDepthIsInner, first_row, depth + kAhead);
      copy(slot + kMatMulSlotBytes / 2, right, kRightDepthIsInner, first_column, depth + kAhead);
    }
    commit_copies();
    slot = slot == (kMatMulSlots - 1) * kMatMulSlotBytes ? 0 : slot + kMatMulSlotBytes;
    if (depth < 0) continue;
#pragma unroll
    for (int k = 0; k < kMatMulTile; k += 16) {
      uint32_t lefts[2][4], rights[2][4];
      for (int i = 0; i < 2; ++i) {
        load_left<kMatMulTile, kLeftDepthIsInner>(lefts[i], slot, row + 16 * i, k);
        load_right<kMatMulTile, kRightDepthIsInner>(rights[i], slot + kMatMulSlotBytes / 2, column + 16 * i, k);
      }
      for (int i = 0; i < 4; ++i) sums[i / 2][i % 2].add_product(lefts[i / 2], rights[i % 2]);
    }
  }

  // The sums pass through shared memory, so that neighbouring threads write neighbours in either order of the output.
  auto* staged = shared<float[kMatMulTile + 1]>();
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    staged[row + i / 16 * 16 + SquareSums::row_of(i % 8)][column + i / 8 % 2 * 16 + SquareSums::column_of(i % 8)] =
        sums[i / 16][i / 8 % 2].at[i % 8];
  }
  __syncthreads();
  const bool runs_down = params.output.row_stride == 1;
  if (params.has_output_vectors) {
    constexpr int kVectors = kMatMulTile / kVectorHalves;
    for (int outer = threadIdx.x / kVectors; outer < kMatMulTile; outer += kMatMulThreads / kVectors) {
      const int inner = threadIdx.x % kVectors * kVectorHalves, y = runs_down ? inner : outer,
                x = runs_down ? outer : inner;
      if (first_row + y >= params.output.rows || first_column + x >= params.output.columns) return;
      float run[kVectorHalves];
      for (int i = 0; i < kVectorHalves; ++i) run[i] = runs_down ? staged[y + i][x] : staged[y][x + i];
      Vector::of(run).store(params.output.batch.data, output.offset(first_row + y, first_column + x));
      check_range(params.output.batch.overflow, run);
    }
    return;
  }
#pragma unroll 4
  for (int outer = threadIdx.x / kMatMulTile; outer < kMatMulTile; outer += kMatMulThreads / kMatMulTile) {
    const int inner = threadIdx.x % kMatMulTile, y = runs_down ? inner : outer, x = runs_down ? outer : inner;
    if (first_row + y < params.output.rows && first_column + x < params.output.columns) {
      output.store(first_row + y, first_column + x, staged[y][x]);
    }
  }
}

}  // namespace

// The letters give the axes of each input from the outer to the inner: m for rows, n for columns and k for depth.
ANYFER_KERNEL(kMatMulThreads) matmul_mk_nk(ANYFER_PARAMS TensorMatMul params) { multiply_tile<true, true>(params); }
ANYFER_KERNEL(kMatMulThreads) matmul_mk_kn(ANYFER_PARAMS TensorMatMul params) { multiply_tile<true, false>(params); }
ANYFER_KERNEL(kMatMulThreads) matmul_km_nk(ANYFER_PARAMS TensorMatMul params) { multiply_tile<false, true>(params); }
ANYFER_KERNEL(kMatMulThreads) matmul_km_kn(ANYFER_PARAMS TensorMatMul params) { multiply_tile<false, false>(params); }

}  // namespace anyfer::cuda
