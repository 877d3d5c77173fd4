// Convolution and matrix products in true f32, on no more than any GPU has.

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/params/plain_products.hpp"

namespace anyfer::cuda {
namespace {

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
};

/// left(i, depth) is an element of the thread's `i`th row. Each function is called only inside the matrices.
template <class Left, class Right, class Store>
ANYFER_INLINE void multiply_tile(const PlainProduct& sizes, const Tile& tile, const Left& left, const Right& right,
                                 const Store& store) {
  auto* lefts = shared<float[kPlainPitch]>();  // [depth][row]
  auto* rights = lefts + kPlainDepth;          // [depth][column]
  const int left_depth = threadIdx.x % kPlainDepth, right_depth = threadIdx.x / kPlainTile;
  const int right_column = threadIdx.x % kPlainTile;
  float next_left[kShare], next_right[kShare];
  const auto fetch = [&](int first) {
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const int column = tile.first_column + right_column, depth = first + right_depth + kShare * i;
      next_left[i] = first + left_depth < sizes.depth && tile.loaded_row(i) < sizes.rows ? left(i, first + left_depth) : 0;
      next_right[i] = depth < sizes.depth && column < sizes.columns ? right(depth, column) : 0;
    }
  };

  const int row = threadIdx.x / 16 * kShare, column = threadIdx.x % 16 * kShare;
  float sums[kShare][kShare] = {};
  wait_for_inputs();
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
      const float4 a = reinterpret_cast<float4&>(lefts[depth][row]), b = reinterpret_cast<float4&>(rights[depth][column]);
      const float as[] = {a.x, a.y, a.z, a.w}, bs[] = {b.x, b.y, b.z, b.w};
#pragma unroll
      for (int i = 0; i < kShare * kShare; ++i) sums[i / kShare][i % kShare] += as[i / kShare] * bs[i % kShare];
    }
  }
#pragma unroll
  for (int i = 0; i < kShare * kShare; ++i) {
    const int at_row = tile.first_row + row + i / kShare, at_column = tile.first_column + column + i % kShare;
    if (at_row < sizes.rows && at_column < sizes.columns) store(at_row, at_column, sums[i / kShare][i % kShare]);
  }
}

}  // namespace

ANYFER_KERNEL(kPlainThreads) conv_plain(ANYFER_PARAMS PlainConv params) {
  const PlainProduct& sizes = params.product;
  const Tile tile(sizes);
  const Image& input = params.input;
  Pixel first_taps[kShare];
  for (int i = 0; i < kShare; ++i) first_taps[i] = params.sliding.first_tap(params.outputs.pixel(tile.loaded_row(i)));
  const float* weights = params.weights + tile.product * sizes.depth * sizes.columns;
  multiply_tile(
      sizes, tile,
      [&](int i, int depth) {
        const int channel = tile.product * params.inputs.value + params.inputs.take(depth);
        const Pixel at = first_taps[i] + params.sliding.tap_offset(depth);
        if (!at.is_inside(input.size)) return 0.0F;
        return load_float(input.data, input.dtype, input.offset(at) + channel * input.channel_stride);
      },
      [&](int depth, int column) { return __ldg(weights + depth * sizes.columns + column); },
      [&](int row, int column, float sum) {
        const int channel = tile.product * sizes.columns + column;
        finish_element(params.epilogue, params.outputs.pixel(row), channel, sum + __ldg(params.epilogue.bias + channel));
      });
}

ANYFER_KERNEL(kPlainThreads) matmul_plain(ANYFER_PARAMS PlainMatMul params) {
  const Tile tile(params.product);
  const Index batch = params.batch.index(tile.product);
  const Matrices &left = params.left, &right = params.right, &output = params.output;
  const int left_start = left.batch.offset(batch), right_start = right.batch.offset(batch);
  const int output_start = output.batch.offset(batch);
  const auto read = [](const Matrices& matrix, int start, int row, int column) {
    return load_float(matrix.batch.data, matrix.batch.dtype, start + row * matrix.row_stride + column * matrix.column_stride);
  };
  multiply_tile(
      params.product, tile, [&](int i, int depth) { return read(left, left_start, tile.loaded_row(i), depth); },
      [&](int depth, int column) { return read(right, right_start, depth, column); },
      [&](int row, int column, float sum) {
        store_float(output.batch.data, output.batch.dtype,
                    output_start + row * output.row_stride + column * output.column_stride, sum);
      });
}

}  // namespace anyfer::cuda
