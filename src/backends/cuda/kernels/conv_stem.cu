// Convolution of a network's input on mma.sync. It reads up to four channels in any layout and float type, so no copy
// comes before it. A block takes one tile, whose patch has a halo and no phases.

#include "backends/cuda/kernels/fragment.cuh"
#include "backends/cuda/kernels/mma.cuh"

namespace anyfer::cuda {
namespace {

using StemPixel = Halves<kStemChannels>;

/// For planes whose rows are whole, aligned runs, as are those of the patch.
template <class Element>
ANYFER_INLINE void load_runs(const StemConv& params, Pixel origin, StemPixel* to) {
  struct alignas(kStemRun * sizeof(Element)) Run {
    Element elements[kStemRun];
  };
  constexpr int kAtOnce = 3;  // All their loads are in flight before the first is stored.
  const Image& input = params.conv.input;
  const int runs = params.runs.count();
#pragma unroll 1
  for (int first = threadIdx.x; first < runs; first += kAtOnce * kStemThreads) {
    Run planes[kAtOnce][kStemChannels] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int number = first + i * kStemThreads;
      const Pixel at = origin + params.runs.pixel(number) * Pixel{1, 1, kStemRun};
      const Element* from = static_cast<const Element*>(input.data) + input.offset(at);
      const int channels = number < runs && at.is_inside(input.size) ? params.conv.inputs : 0;
#pragma unroll
      for (int channel = 0; channel < kStemChannels; ++channel, from += input.channel_stride) {
        if (channel < channels) planes[i][channel] = *reinterpret_cast<const Run*>(from);
      }
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int number = first + i * kStemThreads;
#pragma unroll
      for (int x = 0; x < kStemRun; x += 2) {
        float two_pixels[2 * kStemChannels];
        for (int k = 0; k < 2 * kStemChannels; ++k) two_pixels[k] = planes[i][k % kStemChannels].elements[x + k / kStemChannels];
        if (number < runs) *reinterpret_cast<Vector*>(to + number * kStemRun + x) = Vector::of(two_pixels);
      }
    }
  }
}

ANYFER_INLINE void load_pixels(const TiledConv& conv, Pixel origin, StemPixel* to) {
  const Image& input = conv.input;
#pragma unroll 2
  for (int number = threadIdx.x; number < conv.tiling.patch.count(); number += kStemThreads) {
    const Pixel at = origin + conv.tiling.patch.pixel(number);
    const int channels = at.is_inside(input.size) ? conv.inputs : 0;
    float values[kStemChannels] = {};
    for (int channel = 0; channel < kStemChannels; ++channel) {
      if (channel < channels) values[channel] = load_float(input.data, input.dtype, input.offset(at) + channel * input.channel_stride);
    }
    to[number] = StemPixel::of(values);
  }
}

template <int kColumns>
ANYFER_INLINE void convolve(const StemConv& params) {
  constexpr int kFragments = kStemWarpRows / 16, kStepBytes = kColumns * kColumnStepBytes;
  const TiledConv& conv = params.conv;
  const ConvTiling& tiling = conv.tiling;
  const int lane = threadIdx.x % kWarpThreads;
  int tile = blockIdx.x;
  const int column_tile = conv.column_tiles.take(tile), first_column = column_tile * kColumns;
  const Columns columns{first_column, conv.outputs - first_column, conv.epilogue.bias + first_column};
  const char* weights = static_cast<const char*>(conv.weights) + column_tile * params.steps * kStepBytes;
#pragma unroll 1
  for (int at = threadIdx.x * kVectorBytes; at < params.steps * kStepBytes; at += kStemThreads * kVectorBytes) {
    copy_vector(params.weights_at + at, weights + at);
  }
  commit_copies();

  auto* patch = shared<StemPixel>(params.patch_at);
  const Pixel origin = tiling.sliding.first_tap(tiling.tile_origin(tile)) + Pixel{0, 0, -params.margin};
  wait_for_inputs();
  if (!params.has_runs) {
    load_pixels(conv, origin, patch);
  } else {
    conv.input.dtype == DType::f32 ? load_runs<float>(params, origin, patch) : load_runs<__half>(params, origin, patch);
  }
  fill_tables(conv, tile);
  // The taps that fill up the last step repeat a real one, with weights of zero.
  int* tap_places = shared<int>(params.tap_places_at);
#pragma unroll 1
  for (int tap = threadIdx.x; tap < params.steps * kStemStepTaps; tap += kStemThreads) {
    tap_places[tap] = tiling.patch.number(tiling.sliding.tap_offset(min(tap, tiling.taps - 1))) + params.margin;
  }
  wait_for_copies(0);
  __syncthreads();

#pragma unroll 1
  for (int first_row = warp_number() * kStemWarpRows; first_row < tiling.tile.count();
       first_row += kStemThreads / kWarpThreads * kStemWarpRows) {
    Fragment<kColumns, false> fragments[kFragments];
    const StemPixel* rows[2 * kFragments];
#pragma unroll
    for (int i = 0; i < kFragments; ++i) fragments[i].begin(conv, columns, 0, first_row + i * 16);
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) rows[i] = patch + shared<Spot>(conv.rows_at)[first_row + i * 8 + lane / 4].place;
#pragma unroll 3
    for (int step = 0; step < params.steps; ++step) {
      const int place = tap_places[step * kStemStepTaps + lane % 4];
      uint32_t filters[kColumns / 16][4];
#pragma unroll
      for (int j = 0; j < kColumns / 16; ++j) {
        load_matrices(filters[j], shared_address(params.weights_at + step * kStepBytes + j * 16 * kColumnStepBytes) + lane * 16);
      }
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
        const StemPixel top = rows[2 * i][place], bottom = rows[2 * i + 1][place];
        const uint32_t pixels[4] = {top.pairs[0], bottom.pairs[0], top.pairs[1], bottom.pairs[1]};
#pragma unroll
        for (int j = 0; j < kColumns / 8; ++j) {
          multiply(fragments[i].sums + 4 * j, pixels, filters[j / 2][j % 2 * 2], filters[j / 2][j % 2 * 2 + 1]);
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
