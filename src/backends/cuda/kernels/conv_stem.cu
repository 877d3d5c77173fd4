// Convolution of a network's input on mma.sync. It reads up to four channels in any layout and float type, so no copy
// comes before it. A block takes one tile. There is so little to multiply that every other instruction counts.

#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/kernels/quick_bytes.cuh"
#include "backends/cuda/kernels/sums.cuh"
#include "backends/cuda/params/stem.hpp"

namespace anyfer::cuda {
namespace {

template <class Element>
using StemPixel = Stored<Element, kStemChannels>;

/// Pixels as the products take them: halves, or unsigned bytes.
template <class Element, int kCount>
ANYFER_INLINE Stored<Element, kCount> narrowed(const StemConv& params, const float (&numbers)[kCount],
                                               InfinityWatch& watch) {
  Rounding to = params.integer.input;
  to.flip = 0;
  return packed<Element>(numbers, to, watch);
}

/// For aligned planes of floats, of which there are kInputs.
template <class Element, class Float, int kInputs>
ANYFER_INLINE void load_runs(const StemConv& params, Pixel origin, StemPixel<Element>* to) {
  struct alignas(kStemRun * sizeof(Float)) Run {
    Float elements[kStemRun];
  };
  constexpr int kAtOnce = 3;  // All their loads are in flight before the first is stored.
  const Image& input = params.input;
  InfinityWatch watch;
#pragma unroll 1
  for (int first = threadIdx.x; first < params.runs; first += kAtOnce * kStemThreads) {
    Run planes[kAtOnce][kInputs] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int run = first + i * kStemThreads;
      const Pixel at = origin + params.run_start(run);
      const Float* from = static_cast<const Float*>(input.data) + input.offset(at);
      if (run >= params.runs || !at.is_inside(input.size)) continue;
#pragma unroll
      for (Run& plane : planes[i]) plane = *reinterpret_cast<const Run*>(from), from += input.channel_stride;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int run = first + i * kStemThreads;
      if (run >= params.runs) break;
#pragma unroll
      for (int x = 0; x < kStemRun; x += 2) {
        float pixels[2 * kStemChannels] = {};
        for (int k = 0; k < 2 * kInputs; ++k)
          pixels[k % 2 * kStemChannels + k / 2] = planes[i][k / 2].elements[x + k % 2];
        *reinterpret_cast<Stored<Element, 2 * kStemChannels>*>(to + run * kStemRun + x) =
            narrowed<Element>(params, pixels, watch);
      }
    }
  }
  watch.report(params.epilogue.output.overflow);
}

template <class Element>
ANYFER_INLINE void load_pixels(const StemConv& params, Pixel origin, StemPixel<Element>* to) {
  const Image& input = params.input;
  const Rounding& bytes = params.integer.input;
#pragma unroll 1
  for (int place = threadIdx.x; place < params.runs * kStemRun; place += kStemThreads) {
    const Pixel at = origin + params.run_start(place / kStemRun) + Pixel{0, 0, place % kStemRun};
    const int channels = at.is_inside(input.size) ? params.inputs : 0;
    float values[kStemChannels] = {};
    for (int channel = 0; channel < kStemChannels; ++channel) {
      const int offset = input.offset(at) + channel * input.channel_stride;
      if (channel >= channels) continue;
      values[channel] = kIsByte<Element> && !is_float(input.dtype) ? load_steps(input, offset, bytes) * bytes.scale
                                                                   : load_float(input.data, input.dtype, offset);
    }
    InfinityWatch unused;
    to[place] = narrowed<Element>(params, values, unused);
    if (!kIsByte<Element>) check_range(params.epilogue.output.overflow, values);
  }
}

template <class Element>
ANYFER_INLINE void load_patch(const StemConv& params, Pixel origin, StemPixel<Element>* to) {
  if (!params.has_aligned_planes || params.inputs != 3) return load_pixels<Element>(params, origin, to);
  params.input.dtype == DType::f32 ? load_runs<Element, float, 3>(params, origin, to)
                                   : load_runs<Element, __half, 3>(params, origin, to);
}

template <class Element>
constexpr int kStepTaps = kIsByte<Element> ? kStemByteStepTaps : kStemStepTaps;

/// Adds a row of the tile to the sums. `pixel` is the first tap of the first of the thread's four pixels, 8 apart.
template <class Element, int kColumns, class Sum>
ANYFER_INLINE void multiply_row(const StemConv& params, const StemPixel<Element>* pixel,
                                Sums<kColumns, Sum> (&fragments)[2]) {
  const int* place = shared<int>(params.tap_places_at) + threadIdx.x % 4;
  const int spacing = 8 * params.sliding.stride.x;
  uint32_t weights = shared_address() + threadIdx.x % kWarpThreads * kVectorBytes;
#pragma unroll 1
  for (int step = 0; step < params.steps; ++step, place += kStepTaps<Element>) {
    uint32_t pixels[2][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const StemPixel<Element> channels = pixel[place[0] + i * spacing];
      if constexpr (kIsByte<Element>) {
        pixels[i / 2][i % 2] = channels.words[0], pixels[i / 2][2 + i % 2] = pixel[place[4] + i * spacing].words[0];
      } else {
        pixels[i / 2][i % 2] = channels.pairs[0], pixels[i / 2][2 + i % 2] = channels.pairs[1];
      }
    }
#pragma unroll
    for (int j = 0; j < kColumns / 16; ++j, weights += 16 * kColumnStepBytes) {
      uint32_t filters[4];
      load_matrices(filters, weights);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        multiply(fragments[i].sums + 8 * j, pixels[i], filters[0], filters[1]);
        multiply(fragments[i].sums + 8 * j + 4, pixels[i], filters[2], filters[3]);
      }
    }
  }
}

/// The thread's four pixels in a row of the output, of which those before `width` exist, as do so many channels.
struct RowPlace {
  uint32_t offset;
  int width, channels;
};

template <int kColumns>
ANYFER_INLINE void finish_row(const StemConv& params, Sums<kColumns> (&fragments)[2], const float*, RowPlace row) {
  const Image& output = params.epilogue.output;
  __half* to = static_cast<__half*>(output.data) + row.offset;
  InfinityWatch watch;  // It also sees the pixels just beyond the right edge, which at worst widens a layer early.
  with_quick_activation(params.epilogue.activation, [&](auto activate) {
    Sums<kColumns>::for_each_piece([&]<int kPiece, int kRun>(int channel) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Halves<kRun> result = fragments[i / 2].template activated<kPiece, kRun>(i % 2, activate);
        result.store_if(8 * i < row.width && channel < row.channels, to + channel + 8 * i * output.strides.x);
        watch.see(result);
      }
    });
  });
  watch.report(output.overflow);
}

template <int kColumns>
ANYFER_INLINE void finish_row(const StemConv& params, Sums<kColumns, int> (&fragments)[2], const float* table,
                              RowPlace row) {
  using enum QuickForm::Kind;
  const Image& output = params.epilogue.output;
  const QuickForm& form = params.integer.quick;
  // Calls visit<piece, length of the run>(its first channel, which pixel, its sums with their scales and biases).
  const auto for_each_scaled_run = [&](const auto& visit) {
    Sums<kColumns>::for_each_piece([&]<int kPiece, int kRun>(int channel) {
      float biases[kRun], scales[kRun];
      load_constants(biases, table + channel);
      load_constants(scales, table + params.integer.channels + channel);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float run[kRun];
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          run[k] = fmaf(static_cast<float>(fragments[i / 2].sum(kPiece, i % 2, k)), scales[k] * form.table_gain,
                        fmaf(biases[k], form.table_gain, form.table_offset));
        }
        visit.template operator()<kPiece, kRun>(channel, i, run);
      }
    });
  };
  const auto place_of = [&](int channel, int i) {
    return FourPlace{row.offset + channel + 8 * i * output.strides.x, 0, 8 * i < row.width && channel < row.channels};
  };
  const auto finish_as = [&]<QuickForm::Kind kKind> {
    InfinityWatch watch;
    auto* data = static_cast<QuickElement<kKind>*>(output.data);
    Bytes<2 * kVectorHalves> pairs[4];
    for_each_scaled_run([&]<int kPiece, int kRun>(int channel, int i, float (&run)[kRun]) {
      const auto result = finish_quickly<kKind>(form, form.lookup, run, {}, watch);
      if constexpr (QuickForm::is_paired(kKind) && kColumns == 64) {
        for (int k = 0; k < 2; ++k) pairs[i].words[2 * kPiece + k] = result.words[k];
        const FourPlace place = place_of(channel % 32 * 2, i);
        if (kPiece == 1) pairs[i].store_if(place.exists, data + place.output);
      } else {
        const FourPlace place = place_of(channel, i);
        result.store_if(place.exists, data + place.output);
      }
    });
    watch.report(output.overflow);
  };
  if (with_kind<silu, linear, looked_up, linear_halves, silu_halves>(form, finish_as)) return;

  Sums<kColumns> spilled[2];  // In local memory, which keeps this path short.
  for_each_scaled_run([&]<int kPiece, int kRun>(int, int i, float (&run)[kRun]) {
    for (int k = 0; k < kRun; ++k) spilled[i / 2].sum(kPiece, i % 2, k) = run[k];
  });
#pragma unroll 1
  for (int part = 0; part < kColumns / 8; ++part) {
    const int column = part / 2 * 16, channel = channel_of_column(kColumns, column + threadIdx.x % 4 * 2);
    float eight[8];
    for (int i = 0; i < 8; ++i) eight[i] = spilled[part % 2].sums[column / 2 + i];
    requantise_eight(params.epilogue, params.integer, eight,
                     {place_of(channel, part % 2 * 2), place_of(channel, part % 2 * 2 + 1)});
  }
}

template <class Element, int kColumns>
ANYFER_INLINE void convolve(const StemConv& params) {
  int tile = blockIdx.x;
  const int first_column = params.column_tiles.take(tile) * kColumns;
  const char* weights = static_cast<const char*>(params.weights) + first_column * params.steps * kColumnStepBytes;
#pragma unroll 1
  for (int at = threadIdx.x * kVectorBytes; at < params.tap_places_at; at += kStemThreads * kVectorBytes) {
    copy_vector(at, weights + at);
  }
  commit_copies();
  auto* patch = shared<StemPixel<Element>>(params.patch_at);
  const Pixel origin = params.tile_origin(tile);
  wait_for_inputs();
  load_patch<Element>(params, params.patch_origin(origin), patch);
#pragma unroll 1
  for (int tap = kStemThreads - 1 - threadIdx.x; tap < params.steps * kStepTaps<Element>; tap += kStemThreads) {
    shared<int>(params.tap_places_at)[tap] = params.tap_place(tap);
  }
  wait_for_copies(0);
  __syncthreads();

  const Image& output = params.epilogue.output;
  const int x = threadIdx.x % kWarpThreads / 4, width = output.size.x - origin.x - x;
  const int height = min(params.tile_height, output.size.y - origin.y), channels = params.outputs - first_column;
#pragma unroll 1
  for (int y = warp_number(); y < height; y += kStemThreads / kWarpThreads) {
    Sums<kColumns, std::conditional_t<kIsByte<Element>, int, float>> fragments[2];
    const float* bias = params.epilogue.bias + first_column;
    for (auto& fragment : fragments) {
      if constexpr (kIsByte<Element>) {
        fragment.clear();
      } else {
        fragment.start_at(bias);
      }
    }
    multiply_row<Element>(params, patch + params.place_of(Pixel{0, y, x} * params.sliding.stride), fragments);
    finish_row(params, fragments, bias, {output.offset(origin + Pixel{0, y, x}) + first_column, width, channels});
  }
}

}  // namespace

#define ANYFER_DEFINE(columns)                                                             \
  ANYFER_KERNEL(kStemThreads) conv_stem_##columns(ANYFER_PARAMS StemConv params) {         \
    convolve<__half, columns>(params);                                                     \
  }                                                                                        \
  ANYFER_KERNEL(kStemThreads, 4) conv_stem_##columns##_i8(ANYFER_PARAMS StemConv params) { \
    convolve<uint8_t, columns>(params);                                                    \
  }
ANYFER_STEM_CONVS(ANYFER_DEFINE)

}  // namespace anyfer::cuda
