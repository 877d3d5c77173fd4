// Convolution and matrix products in true f32, on no more than any GPU has.

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/matrix.cuh"
#include "backends/cuda/kernels/plain_tile.cuh"

namespace anyfer::cuda {
namespace {

template <class Left, class Right, class Store>
ANYFER_INLINE void multiply_tile(const PlainProduct& sizes, const Tile& tile, const Left& left, const Right& right,
                                 const Store& store) {
  float sums[kShare][kShare] = {};
  wait_for_inputs();
  add_tile_product(sizes, tile, left, right, sums);
  store_tile(sizes, tile, sums, store);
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
        finish_element(params.epilogue, params.outputs.pixel(row), channel,
                       sum + __ldg(params.epilogue.bias + channel));
      });
}

ANYFER_KERNEL(kPlainThreads) matmul_plain(ANYFER_PARAMS PlainMatMul params) {
  const Tile tile(params.product);
  const Index batch = params.batch.index(tile.product);
  const Matrix left(params.left, batch), right(params.right, batch), output(params.output, batch);
  multiply_tile(
      params.product, tile, [&](int i, int depth) { return left.load(tile.loaded_row(i), depth); },
      [&](int depth, int column) { return right.load(depth, column); },
      [&](int row, int column, float sum) { output.store(row, column, sum); });
}

}  // namespace anyfer::cuda
