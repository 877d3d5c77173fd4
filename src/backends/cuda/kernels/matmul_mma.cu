// Products of two computed matrices on tensor cores. Each of four warps takes a quarter of the block's tile, unless
// the matrices are small: see DirectMatMul.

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

/// The lane's share of a 16 x 16 operand of multiply(): for each of two lines, which are rows of the left matrix or
/// columns of the right, the pairs at two depths. Lines beyond the matrix repeat its last.
class DirectFactor {
 public:
  ANYFER_INLINE DirectFactor(const Matrix& matrix, int first_line, int lines, int line_stride, int depth_stride)
      : depth_stride_(depth_stride) {
    for (int half = 0; half < 2; ++half) {
      starts_[half] = static_cast<const uint16_t*>(matrix.all.batch.data) +
                      (matrix.start + min(first_line + SquareSums::row_of(2 * half), lines - 1) * line_stride);
    }
  }

  ANYFER_INLINE uint32_t pair(int half, int at, int depth) const {
    const auto element = [&](int k) -> uint32_t { return k < depth ? starts_[half][k * depth_stride_] : 0; };
    return element(at) | element(at + 1) << 16;
  }

 private:
  const uint16_t* starts_[2];
  int depth_stride_;
};

template <bool kSharesDepth>
ANYFER_INLINE void multiply_directly(const DirectMatMul& params) {
  const int warp = warp_number(), depth = params.left.columns;
  const int tile = kSharesDepth ? blockIdx.x : blockIdx.x * kDirectMatMulWarps + warp;
  int product = tile;
  const int first_column = params.column_tiles.take(product) * kDirectMatMulTile;
  const int first_row = params.row_tiles.take(product) * kDirectMatMulTile;
  const Index index = params.batch.index(product);
  const Matrices &a = params.left, &b = params.right;
  const DirectFactor left({a, index}, first_row, a.rows, a.row_stride, a.column_stride);
  const DirectFactor right({b, index}, first_column, b.columns, b.column_stride, b.row_stride);
  const Matrix output(params.output, index);
  const auto store = [&](int i, float sum) {
    const int row = first_row + SquareSums::row_of(i), column = first_column + SquareSums::column_of(i);
    if (row < a.rows && column < b.columns) output.store(row, column, sum);
  };

  SquareSums sums;
  wait_for_inputs();
  if (tile >= params.tiles) return;
  constexpr int kSpacing = kDirectMatMulTile * (kSharesDepth ? kDirectMatMulWarps : 1);
#pragma unroll 1
  for (int first = kSharesDepth ? warp * kDirectMatMulTile : 0; first < depth; first += kSpacing) {
    uint32_t lefts[4], rights[4];
    for (int i = 0; i < 4; ++i) {
      lefts[i] = left.pair(i % 2, first + SquareSums::column_of(i / 2 * 4), depth);
      rights[i] = right.pair(i / 2, first + SquareSums::column_of(i % 2 * 4), depth);
    }
    sums.add_product(lefts, rights);
  }
  if constexpr (kSharesDepth) {  // Warp i adds up every lane's sum i.
    auto* parts = shared<float[8][kWarpThreads]>();
    for (int i = 0; i < 8; ++i) parts[warp][i][threadIdx.x % kWarpThreads] = sums.at[i];
    __syncthreads();
    float sum = 0;
    for (int part = 0; part < kDirectMatMulWarps; ++part) sum += parts[part][warp][threadIdx.x % kWarpThreads];
    store(warp, sum);
  } else {
    for (int i = 0; i < 8; ++i) store(i, sums.at[i]);
  }
}

}  // namespace

ANYFER_KERNEL(kDirectMatMulWarps* kWarpThreads) matmul_direct(ANYFER_PARAMS DirectMatMul params) {
  multiply_directly<false>(params);
}
ANYFER_KERNEL(kDirectMatMulWarps* kWarpThreads) matmul_split(ANYFER_PARAMS DirectMatMul params) {
  multiply_directly<true>(params);
}

// The letters give the axes of each input from the outer to the inner: m for rows, n for columns and k for depth.
ANYFER_KERNEL(kMatMulThreads) matmul_mk_nk(ANYFER_PARAMS TensorMatMul params) { multiply_tile<true, true>(params); }
ANYFER_KERNEL(kMatMulThreads) matmul_mk_kn(ANYFER_PARAMS TensorMatMul params) { multiply_tile<true, false>(params); }
ANYFER_KERNEL(kMatMulThreads) matmul_km_nk(ANYFER_PARAMS TensorMatMul params) { multiply_tile<false, true>(params); }
ANYFER_KERNEL(kMatMulThreads) matmul_km_kn(ANYFER_PARAMS TensorMatMul params) { multiply_tile<false, false>(params); }

}  // namespace anyfer::cuda
