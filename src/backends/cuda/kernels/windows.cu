// Depthwise convolution and pooling. Neighbouring threads take neighbouring channels, and the cache serves the overlap
// between windows.

#include "backends/cuda/kernels/bytes.cuh"
#include "backends/cuda/params/windows.hpp"

namespace anyfer::cuda {
namespace {

using Kind = ChannelWindow::Kind;

struct Place {
  Pixel output;
  int channel;
  bool exists;

  ANYFER_INLINE Place(const ChannelWindow& params, int thread_channels) {
    int number = thread_number();
    exists = number < params.threads;
    channel = params.pixel_threads.take(number) * thread_channels;
    output = params.outputs.pixel(number);
  }
};

/// Calls visit(tap, whether it is inside the image, its offset).
template <class Visit>
ANYFER_INLINE void for_each_tap(const ChannelWindow& params, const Place& place, const Visit& visit) {
  const Sliding& sliding = params.sliding;
  const Pixel first = sliding.first_tap(place.output);
  for (int y = 0; y < sliding.window.height.value; ++y) {
#pragma unroll 4
    for (int x = 0; x < sliding.window.width.value; ++x) {
      const Pixel at = first + Pixel{0, y * sliding.dilation.y, x * sliding.dilation.x};
      visit(y * sliding.window.width.value + x, at.is_inside(params.input.size),
            params.input.offset(at) + place.channel * params.input.channel_stride);
    }
  }
}

/// Waits for the inputs, and calls visit(tap, its vector), with `outside` for each word beyond the image. Bytes
/// come as their steps. A kSize that
/// is not 0 is that of a square window, whose addresses are then ready beforehand and whose loads are all in flight at
/// once.
template <int kSize, class Element = __half, class Visit>
ANYFER_INLINE void for_each_vector(const ChannelWindow& params, const Place& place, uint32_t outside,
                                   const Visit& visit) {
  const Image& input = params.input;
  const auto* data = static_cast<const Element*>(input.data);
  using Run = Stored<Element, kVectorHalves>;
  const auto halves = [&](const Run& run) {
    if constexpr (kIsByte<Element>) {
      return run.steps(params.integer.input);
    } else {
      return run;
    }
  };
  if constexpr (kSize == 0) {
    wait_for_inputs();
    for_each_tap(params, place, [&](int tap, bool is_inside, uint32_t offset) {
      visit(tap, halves(Run::load_if(is_inside, data + offset, outside)));
    });
  } else {
    const Pixel first = params.sliding.first_tap(place.output), dilation = params.sliding.dilation;
    uint32_t rows[kSize], columns[kSize];
    bool has_row[kSize], has_column[kSize];
    for (int i = 0; i < kSize; ++i) {
      const Pixel row{first.image, first.y + i * dilation.y, 0}, column{0, 0, first.x + i * dilation.x};
      rows[i] = input.offset(row) + place.channel, has_row[i] = row.is_inside(input.size);
      columns[i] = input.offset(column), has_column[i] = column.is_inside(input.size);
    }
    wait_for_inputs();
    Run vectors[kSize * kSize];
#pragma unroll
    for (int tap = 0; tap < kSize * kSize; ++tap) {
      const int y = tap / kSize, x = tap % kSize;
      vectors[tap] = Run::load_if(has_row[y] && has_column[x], data + (rows[y] + columns[x]), outside);
    }
#pragma unroll
    for (int tap = 0; tap < kSize * kSize; ++tap) visit(tap, halves(vectors[tap]));
  }
}

template <class Element = __half>
ANYFER_INLINE Element* output_at(const ChannelWindow& params, const Place& place) {
  const Image& output = params.epilogue.output;
  return static_cast<Element*>(output.data) + (output.offset(place.output) + place.channel);
}

ANYFER_INLINE void finish_integers(const ChannelWindow& params, const Place& place, float (&sums)[kVectorHalves]) {
  const Epilogue& epilogue = params.epilogue;
  const Requantisation& integer = params.integer;
  float biases[kVectorHalves], scales[kVectorHalves];
  load_constants(biases, epilogue.bias + place.channel);
  load_constants(scales, epilogue.bias + integer.channels + place.channel);
  for (int i = 0; i < kVectorHalves; ++i) sums[i] = fmaf(sums[i], scales[i], biases[i]);
  requantise(sums, epilogue.activation, integer, epilogue.residual_kind, [&] {
    with_elements(epilogue.residual, [&]<class Element>(const Element* data) {
      const auto run = Stored<Element, kVectorHalves>::load_if(
          place.exists, data + (epilogue.residual.offset(place.output) + place.channel));
      for (int i = 0; i < kVectorHalves; ++i) sums[i] += number_in(run, i, integer.residual);
    });
  });
  with_elements(epilogue.output, [&]<class Element>(Element*) {
    InfinityWatch watch;
    packed<Element>(sums, integer.output, watch).store_if(place.exists, output_at<Element>(params, place));
    watch.report(epilogue.output.overflow, place.exists);
  });
}

template <int kSize, class Element>
ANYFER_INLINE void convolve_vector(const ChannelWindow& params) {
  const Place place(params, kVectorHalves);
  const Epilogue& epilogue = params.epilogue;
  const auto* weights = static_cast<const uint4*>(params.weights) + place.channel / kVectorHalves;
  float sums[kVectorHalves] = {};
  if (!kIsByte<Element>) load_constants(sums, epilogue.bias + place.channel);
  constexpr int kHeldTaps = kSize == 3 ? 9 : 0;
  uint4 held[kHeldTaps + 1];
  const auto filter_of = [&](int tap) { return __ldg(weights + tap * params.pixel_threads.value); };
  for (int tap = 0; tap < kHeldTaps; ++tap) held[tap] = filter_of(tap);
  const uint32_t zeros = kIsByte<Element> ? zero_points(params.integer.input) : 0;
  for_each_vector<kSize, Element>(params, place, zeros, [&](int tap, const Vector& pixel) {
    const uint4 words = kHeldTaps > 0 ? held[tap] : filter_of(tap);
    const Vector filter{{words.x, words.y, words.z, words.w}};
    for (int i = 0; i < kVectorHalves; ++i) sums[i] += pixel[i] * filter[i];
  });
  if (kIsByte<Element>) return finish_integers(params, place, sums);
  const Vector residual = Vector::load_if(
      place.exists && epilogue.residual_kind != Residual::none,
      static_cast<const __half*>(epilogue.residual.data) + (epilogue.residual.offset(place.output) + place.channel));
  // Unlike finish_vector, this adds before it rounds, as Step asks of a depthwise layer.
  const bool adds_first = epilogue.residual_kind == Residual::before_activation;
  with_quick_activation(epilogue.activation, [&](auto activate) {
    for (int i = 0; i < kVectorHalves; ++i)
      sums[i] = adds_first ? activate(sums[i] + residual[i]) : activate(sums[i]) + residual[i];
  });
  store_watched(epilogue, Vector::of(sums), place.exists, output_at(params, place));
}

ANYFER_INLINE __half2 larger_of(__half2 a, __half2 b) {
#if __CUDA_ARCH__ >= 800
  return __hmax2(a, b);
#else
  return __floats2half2_rn(fmaxf(__low2float(a), __low2float(b)), fmaxf(__high2float(a), __high2float(b)));
#endif
}

template <int kSize, class Element>
ANYFER_INLINE void max_pool_vector(const ChannelWindow& params) {
  constexpr uint32_t kMinusInfinities = 0xFC00FC00;
  const Place place(params, kVectorHalves);
  Vector largest{{kMinusInfinities, kMinusInfinities, kMinusInfinities, kMinusInfinities}};
  const Rounding& bytes = params.integer.input;
  for_each_vector<kSize, Element>(params, place, kIsByte<Element> ? bytes.flip : kMinusInfinities,
                                  [&](int, const Vector& pixel) {
                                    for (int i = 0; i < kVectorHalves / 2; ++i)
                                      largest.set_pair(i, larger_of(largest.pair(i), pixel.pair(i)));
                                  });
  if constexpr (kIsByte<Element>) {
    Bytes<kVectorHalves>::of_steps(largest, bytes).store_if(place.exists, output_at<Element>(params, place));
  } else {
    largest.store_if(place.exists, output_at(params, place));
  }
}

/// Of a PoolChain's images. Bytes are pooled as their steps.
ANYFER_INLINE Vector load_pooled(const PoolChain& params, int offset) {
  if (!params.bytes.exists()) return Vector::load(params.input.data, offset);
  return Bytes<kVectorHalves>::load_if(true, static_cast<const uint8_t*>(params.input.data) + offset)
      .steps(params.bytes);
}

ANYFER_INLINE void store_pooled(const PoolChain& params, int offset, const Vector& largest) {
  if (!params.bytes.exists()) return largest.store(params.output.data, offset);
  Bytes<kVectorHalves>::of_steps(largest, params.bytes)
      .store_if(true, static_cast<uint8_t*>(params.output.data) + offset);
}

/// For a PoolChain with a thread for each item and a reach of at most 2. It knows its neighbours' places before
/// the inputs are ready.
ANYFER_INLINE void max_pool_small_image(const PoolChain& params) {
  const int item = min(static_cast<int>(threadIdx.x), params.items - 1);
  int image = blockIdx.x, y = item;
  const int vector = params.block_vectors.take(y), x = params.width.take(y);
  const int channel = (params.image_blocks.take(image) * params.block_vectors.value + vector) * kVectorHalves;
  const Pixel size = params.input.size;
  int neighbours[2][4];  // Along the row in the first copy of the image, and down the column in the second.
  for (int i = 0; i < 4; ++i) {
    const int distance = (i % 2 == 0 ? -1 : 1) * min(1 + i / 2, params.reach);
    neighbours[0][i] = item + (min(max(x + distance, 0), size.x - 1) - x) * params.block_vectors.value;
    neighbours[1][i] =
        params.items + item + (min(max(y + distance, 0), size.y - 1) - y) * params.block_vectors.value * size.x;
  }
  const bool exists = threadIdx.x < params.items;
  const int from = params.input.offset({image, y, x}) + channel, to = params.output.offset({image, y, x}) + channel;
  wait_for_inputs();
  Vector largest = load_pooled(params, from);
#pragma unroll 1
  for (int pool = 0; pool < params.pools; ++pool) {
#pragma unroll
    for (int pass = 0; pass < 2; ++pass) {
      if (exists) shared<Vector>()[pass * params.items + item] = largest;
      __syncthreads();
#pragma unroll
      for (const int neighbour : neighbours[pass]) {
        const Vector other = shared<Vector>()[neighbour];
        for (int i = 0; i < kVectorHalves / 2; ++i) largest.set_pair(i, larger_of(largest.pair(i), other.pair(i)));
      }
    }
    if (exists && pool >= params.first_stored)
      store_pooled(params, to + (pool - params.first_stored) * params.channels, largest);
  }
}

template <int kSize>
ANYFER_INLINE void mean_pool_vector(const ChannelWindow& params) {
  const Place place(params, kVectorHalves);
  int count = 0;
  for_each_tap(params, place, [&](int, bool is_inside, uint32_t) { count += is_inside; });
  float sums[kVectorHalves] = {};
  for_each_vector<kSize>(params, place, 0, [&](int, const Vector& pixel) {
    for (int i = 0; i < kVectorHalves; ++i) sums[i] += pixel[i];
  });
  const float share = 1.0F / max(count, 1);
  for (float& sum : sums) sum *= share;
  Vector::of(sums).store_if(place.exists, output_at(params, place));
}

}  // namespace

#define ANYFER_DEFINE(suffix, size, Element)                                               \
  ANYFER_KERNEL(kWindowThreads, 4) depthwise##suffix(ANYFER_PARAMS ChannelWindow params) { \
    convolve_vector<size, Element>(params);                                                \
  }                                                                                        \
  ANYFER_KERNEL(kWindowThreads, 4) max_pool##suffix(ANYFER_PARAMS ChannelWindow params) {  \
    max_pool_vector<size, Element>(params);                                                \
  }
ANYFER_DEFINE(, 0, __half)
ANYFER_DEFINE(_3x3, 3, __half)
ANYFER_DEFINE(_5x5, 5, __half)
ANYFER_DEFINE(_i8, 0, uint8_t)
ANYFER_DEFINE(_3x3_i8, 3, uint8_t)

ANYFER_KERNEL(kWindowThreads, 4) mean_pool(ANYFER_PARAMS ChannelWindow params) { mean_pool_vector<0>(params); }
ANYFER_KERNEL(kWindowThreads, 4) mean_pool_2x2(ANYFER_PARAMS ChannelWindow params) { mean_pool_vector<2>(params); }
ANYFER_KERNEL(kWindowThreads, 4) mean_pool_3x3(ANYFER_PARAMS ChannelWindow params) { mean_pool_vector<3>(params); }

ANYFER_KERNEL(kPoolChainThreads) max_pool_chain(ANYFER_PARAMS PoolChain params) {
  int image = blockIdx.x;
  const int first_channel = params.image_blocks.take(image) * params.block_vectors.value * kVectorHalves;
  Vector *const pooled = shared<Vector>(), *const across = pooled + params.items;
  const auto for_each_item = [&](const auto& visit) {
#pragma unroll 2
    for (int item = threadIdx.x; item < params.items; item += blockDim.x) {
      int y = item;
      const int vector = params.block_vectors.take(y), x = params.width.take(y);
      visit(item, Pixel{image, y, x}, first_channel + vector * kVectorHalves);
    }
  };
  // Beyond an edge, the last pixel stands in, which changes no maximum.
  const auto largest_around = [&](const Vector* centre, int spacing, int at, int length) {
    Vector largest = *centre;
#pragma unroll 2
    for (int distance = 1; distance <= params.reach; ++distance) {
      const Vector before = centre[-min(distance, at) * spacing],
                   after = centre[min(distance, length - 1 - at) * spacing];
      for (int i = 0; i < kVectorHalves / 2; ++i)
        largest.set_pair(i, larger_of(largest.pair(i), larger_of(before.pair(i), after.pair(i))));
    }
    return largest;
  };

  wait_for_inputs();
  for_each_item(
      [&](int item, Pixel at, int channel) { pooled[item] = load_pooled(params, params.input.offset(at) + channel); });
  const Pixel size = params.input.size;
  for (int pool = 0; pool < params.pools; ++pool) {
    __syncthreads();
    for_each_item([&](int item, Pixel at, int) {
      across[item] = largest_around(pooled + item, params.block_vectors.value, at.x, size.x);
    });
    __syncthreads();
    for_each_item([&](int item, Pixel at, int channel) {
      const Vector largest = pooled[item] =
          largest_around(across + item, params.block_vectors.value * size.x, at.y, size.y);
      if (pool < params.first_stored) return;
      store_pooled(params, params.output.offset(at) + (pool - params.first_stored) * params.channels + channel,
                   largest);
    });
  }
}

ANYFER_KERNEL(kPoolChainThreads) max_pool_chain_small(ANYFER_PARAMS PoolChain params) { max_pool_small_image(params); }

ANYFER_KERNEL(kWindowThreads) window_plain(ANYFER_PARAMS ChannelWindow params) {
  const Place place(params, 1);
  wait_for_inputs();
  if (!place.exists) return;
  const Kind kind = params.kind;
  const float* weights = static_cast<const float*>(params.weights) + place.channel;
  const float nothing = kind == Kind::max ? -INFINITY : 0;
  float result = kind == Kind::depthwise ? __ldg(params.epilogue.bias + place.channel) : nothing;
  int count = 0;
  for_each_tap(params, place, [&](int tap, bool is_inside, int offset) {
    const float value = is_inside ? load_float(params.input.data, params.input.dtype, offset) : nothing;
    const float weight = kind == Kind::depthwise ? __ldg(weights + tap * params.pixel_threads.value) : 1;
    result = kind == Kind::max ? fmaxf(result, value) : fmaf(value, weight, result);
    count += is_inside;
  });
  finish_element(params.epilogue, place.output, place.channel, kind == Kind::mean ? result / max(count, 1) : result);
}

ANYFER_KERNEL(kWindowThreads) window_plain_i8(ANYFER_PARAMS ChannelWindow params) {
  const Place place(params, 1);
  wait_for_inputs();
  if (!place.exists) return;
  const bool is_pool = params.kind == Kind::max;
  const Epilogue& epilogue = params.epilogue;
  const Requantisation& integer = params.integer;
  const float* weights = static_cast<const float*>(params.weights) + place.channel;
  int result = 0;  // The zero point of a pool's bytes is 0.
  for_each_tap(params, place, [&](int tap, bool is_inside, int offset) {
    const int steps = is_inside ? load_steps(params.input, offset, integer.input) : 0;
    result = is_pool ? max(result, steps)
                     : result + steps * static_cast<int>(__ldg(weights + tap * params.pixel_threads.value));
  });
  if (is_pool) {
    *output_at<uint8_t>(params, place) = result ^ integer.input.flip;
    return;
  }
  const float* table = epilogue.bias + place.channel;
  requantise_element(epilogue, integer, epilogue.output.offset(place.output) + place.channel,
                     epilogue.residual.offset(place.output) + place.channel,
                     fmaf(static_cast<float>(result), __ldg(table + integer.channels), __ldg(table)));
}

}  // namespace anyfer::cuda
