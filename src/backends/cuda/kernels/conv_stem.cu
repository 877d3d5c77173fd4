// Convolution of a network's input on mma.sync. It reads up to four channels in any layout and float type, so no copy
// comes before it. A block takes one tile, whose patch has a halo and no phases.

#include "backends/cuda/kernels/fragment.cuh"
#include "backends/cuda/kernels/mma.cuh"

namespace anyfer::cuda {
namespace {

using StemPixel = Halves<kStemChannels>;

template <class Element>
ANYFER_INLINE void load_patch(const TiledConv& conv, Pixel origin, StemPixel* to) {
  constexpr int kAtOnce = 5;  // All their loads are in flight before the first is stored.
  const Box& patch = conv.tiling.patch;
  for (int first = threadIdx.x; first < patch.count(); first += kAtOnce * kStemThreads) {
    float values[kAtOnce][kStemChannels] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int number = first + i * kStemThreads;
      const Pixel at = origin + patch.pixel(number);
      const Element* from = static_cast<const Element*>(conv.input.data) + static_cast<int>(conv.input.offset(at));
      const int channels = number < patch.count() && at.is_inside(conv.input.size) ? conv.inputs : 0;
#pragma unroll
      for (int channel = 0; channel < kStemChannels; ++channel) {
        if (channel < channels) values[i][channel] = from[channel * conv.input.channel_stride];
      }
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int number = first + i * kStemThreads;
      if (number < patch.count()) to[number] = StemPixel::of(values[i]);
    }
  }
}

template <int kColumns>
ANYFER_INLINE void convolve(const StemConv& params) {
  constexpr int kFragments = kStemWarpRows / 16, kStepWords = kColumns * kColumnStepBytes / 4;
  const TiledConv& conv = params.conv;
  const ConvTiling& tiling = conv.tiling;
  const int lane = threadIdx.x % kWarpThreads;
  int tile = blockIdx.x;
  const int column_tile = conv.column_tiles.take(tile), first_column = column_tile * kColumns;
  const Columns columns{first_column, conv.outputs - first_column, conv.epilogue.bias + first_column};
  const uint32_t* weights = static_cast<const uint32_t*>(conv.weights) + column_tile * params.steps * kStepWords + lane;
  auto* patch = shared<StemPixel>(params.patch_at);
  fill_tables(conv, tile);

  // The taps that fill up the last step repeat a real one, with weights of zero.
  int* tap_places = shared<int>(params.tap_places_at);
  for (int tap = threadIdx.x; tap < params.steps * kStemStepTaps; tap += kStemThreads) {
    tap_places[tap] = tiling.patch.number(tiling.sliding.tap_offset(min(tap, tiling.taps - 1)));
  }
  wait_for_inputs();
  const Pixel first_tap = tiling.sliding.first_tap(tiling.tile_origin(tile));
  conv.input.dtype == DType::f32 ? load_patch<float>(conv, first_tap, patch) : load_patch<__half>(conv, first_tap, patch);
  __syncthreads();

  for (int first_row = threadIdx.x / kWarpThreads * kStemWarpRows; first_row < tiling.tile.count();
       first_row += kStemThreads / kWarpThreads * kStemWarpRows) {
    Fragment<kColumns, false> fragments[kFragments];
    const StemPixel* rows[2 * kFragments];
#pragma unroll
    for (int i = 0; i < kFragments; ++i) fragments[i].begin(conv, columns, 0, first_row + i * 16);
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      rows[i] = patch + tiling.patch_place(min(first_row + i * 8 + lane / 4, tiling.tile.count() - 1));
    }
    for (int step = 0; step < params.steps; ++step) {
      const int place = tap_places[step * kStemStepTaps + lane % 4];
      uint32_t filters[kColumns / 4];
#pragma unroll
      for (int j = 0; j < kColumns / 4; ++j) filters[j] = __ldg(weights + step * kStepWords + j * kWarpThreads);
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
        const StemPixel top = rows[2 * i][place], bottom = rows[2 * i + 1][place];
        const uint32_t pixels[4] = {top.pairs[0], bottom.pairs[0], top.pairs[1], bottom.pairs[1]};
#pragma unroll
        for (int j = 0; j < kColumns / 8; ++j) {
          multiply(fragments[i].sums + 4 * j, pixels, filters[2 * j], filters[2 * j + 1]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kFragments; ++i) fragments[i].finish(conv, columns, 0, first_row + i * 16);
  }
}

}  // namespace

#define ANYFER_DEFINE(columns) \
  ANYFER_KERNEL(kStemThreads) conv_stem_##columns(ANYFER_PARAMS StemConv params) { convolve<columns>(params); }
ANYFER_STEM_CONVS(ANYFER_DEFINE)

}  // namespace anyfer::cuda
