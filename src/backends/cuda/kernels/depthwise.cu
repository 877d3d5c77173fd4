// Depthwise convolution in tiles; params/depthwise.hpp gives the terms. The tile's input passes through the registers a
// row at a time, and each row is added to all the output rows that it reaches.

#include "backends/cuda/kernels/bytes.cuh"
#include "backends/cuda/params/depthwise.hpp"

namespace anyfer::cuda {
namespace {

using Pair = Halves<2>;

/// The pixels of a rectangle in one image, for one pair of channels. An access takes one test of a bit and one
/// multiply-add, which counts where there are few taps.
template <int kColumns, class Element = __half>
class Rectangle {
 public:
  using Both = Stored<Element, 2>;

  struct Row {
    Element* start;
    int stride;
    uint32_t columns;  ///< A bit for each that is inside the image.

    ANYFER_INLINE Both load(int x, uint32_t outside = 0) const {
      return Both::load_if((columns & 1 << x) != 0, start + int64_t{stride} * x, outside);
    }
    ANYFER_INLINE void store(int x, const Both& pair) const {
      pair.store_if((columns & 1 << x) != 0, start + int64_t{stride} * x);
    }
  };

  ANYFER_INLINE Rectangle(const Image& image, Pixel corner, int channel, bool exists)
      : image_(image),
        top_(corner.y),
        start_(static_cast<Element*>(image.data) + static_cast<int>(image.offset(corner) + channel)) {
    const auto below = [](int count) { return (1U << min(max(count, 0), kColumns)) - 1; };
    columns_ = exists ? below(image.size.x - corner.x) & ~below(-corner.x) : 0;
  }

  ANYFER_INLINE Row row(int y) const {
    const bool is_inside = static_cast<unsigned>(top_ + y) < static_cast<unsigned>(image_.size.y);
    return {start_ + int64_t{image_.strides.y} * y, image_.strides.x, is_inside ? columns_ : 0};
  }

 private:
  const Image& image_;
  int top_;
  Element* start_;
  uint32_t columns_;
};

template <int kRows, int kColumns>
ANYFER_INLINE void finish_tile(const Epilogue& epilogue, Pixel corner, int channel, bool exists,
                               float2 (&sums)[kRows][kColumns]) {
  const auto for_each_sum = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) visit(sums[i / kColumns][i % kColumns], i / kColumns, i % kColumns);
  };
  const auto add_residual = [&] {
    const Rectangle<kColumns> residual(epilogue.residual, corner, channel, exists);
    for_each_sum([&](float2& sum, int y, int x) {
      const Pair extra = residual.row(y).load(x);
      sum = {sum.x + extra[0], sum.y + extra[1]};
    });
  };
  if (epilogue.residual_kind == Residual::before_activation) add_residual();
  with_quick_activation(epilogue.activation, [&](auto activate) {
    for_each_sum([&](float2& sum, int, int) { sum = {activate(sum.x), activate(sum.y)}; });
  });
  if (epilogue.residual_kind == Residual::after_activation) add_residual();
  const Rectangle<kColumns> output(epilogue.output, corner, channel, exists);
  InfinityWatch watch;  // It also sees the pixels just beyond the edges, which at worst widens a layer early.
  for_each_sum([&](const float2& sum, int y, int x) {
    const Pair result = Pair::of({sum.x, sum.y});
    output.row(y).store(x, result);
    watch.see(result);
  });
  watch.report(epilogue.output.overflow, exists);
}

template <int kRows, int kColumns>
ANYFER_INLINE void finish_integers(const TiledDepthwise& params, Pixel corner, int channel, bool exists,
                                   const float2 (&sums)[kRows][kColumns], float2 scale, float2 bias) {
  const Epilogue& epilogue = params.epilogue;
  const Requantisation& integer = params.integer;
  float numbers[2 * kRows * kColumns];
  const auto for_each_pair = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) visit(numbers[2 * i], numbers[2 * i + 1], i / kColumns, i % kColumns);
  };
  for_each_pair([&](float& low, float& high, int y, int x) {
    low = fmaf(sums[y][x].x, scale.x, bias.x), high = fmaf(sums[y][x].y, scale.y, bias.y);
  });
  requantise(numbers, epilogue.activation, integer, epilogue.residual_kind, [&] {
    with_elements(epilogue.residual, [&]<class Element>(Element*) {
      const Rectangle<kColumns, Element> residual(epilogue.residual, corner, channel, exists);
      for_each_pair([&](float& low, float& high, int y, int x) {
        const auto extra = residual.row(y).load(x);
        low += number_in(extra, 0, integer.residual), high += number_in(extra, 1, integer.residual);
      });
    });
  });
  with_elements(epilogue.output, [&]<class Element>(Element*) {
    const Rectangle<kColumns, Element> output(epilogue.output, corner, channel, exists);
    InfinityWatch watch;
    for_each_pair([&](float low, float high, int y, int x) {
      output.row(y).store(x, packed<Element>({low, high}, integer.output, watch));
    });
    watch.report(epilogue.output.overflow, exists);
  });
}

/// Divides each sum by the number of its taps that lie in the image.
template <int kSize, int kStride, int kRows, int kColumns>
ANYFER_INLINE void finish_means(const TiledDepthwise& params, Pixel corner, int channel, bool exists,
                                const float2 (&sums)[kRows][kColumns]) {
  const auto share = [&](int Pixel::* axis, int place) {
    const int first = (corner.*axis + place) * kStride + params.start.*axis;
    return __fdividef(1, max(min(first + kSize, params.input.size.*axis) - max(first, 0), 1));
  };
  const Rectangle<kColumns> output(params.epilogue.output, corner, channel, exists);
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    const int y = i / kColumns, x = i % kColumns;
    const float factor = share(&Pixel::y, y) * share(&Pixel::x, x);
    output.row(y).store(x, Pair::of({sums[y][x].x * factor, sums[y][x].y * factor}));
  }
}

template <class Element, bool kIsPool, int kSize, int kStride, int kRows, int kColumns>
ANYFER_INLINE void convolve(const TiledDepthwise& params) {
  constexpr int kHeight = (kRows - 1) * kStride + kSize, kWidth = (kColumns - 1) * kStride + kSize;
  constexpr int kRowsAhead = kHeight * kWidth <= 40 ? kHeight : kWidth <= 9 ? 3 : 2;  // Their loads are in flight.
  constexpr int kEarlyWeightRows = kSize == 3 || kRows * kColumns <= 4 ? kSize : 1;   // Registers allow no more.

  int number = thread_number();
  const bool exists = number < params.threads;
  number = !exists ? 0 : params.is_backwards ? params.threads - 1 - number : number;
  const int pair = params.pairs.take(number);
  const Pixel corner = params.tiles.pixel(number) * Pixel{1, kRows, kColumns};
  const Rectangle<kWidth, Element> input(params.input, corner * Pixel{1, kStride, kStride} + params.start, 2 * pair,
                                         exists);

  const float2* own_weights =
      static_cast<const float2*>(params.weights) + TiledDepthwise::first_weight(pair, kSize * kSize);
  float2 weights[kSize][kSize], sums[kRows][kColumns];
  const auto load_weights = [&](int y) {
#pragma unroll
    for (int x = 0; x < kSize; ++x)
      weights[y][x] = kIsPool ? float2{1, 1} : __ldg(own_weights + (y * kSize + x) * kWarpThreads);
  };
#pragma unroll
  for (int y = 0; y < kEarlyWeightRows; ++y) load_weights(y);
  const float2 bias = kIsPool ? float2{} : __ldg(reinterpret_cast<const float2*>(params.epilogue.bias) + pair);
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) sums[i / kColumns][i % kColumns] = kIsByte<Element> ? float2{} : bias;
  const Rounding& bytes = params.integer.input;
  float2 scale{};
  if (kIsByte<Element>)
    scale = __ldg(reinterpret_cast<const float2*>(params.epilogue.bias + params.integer.channels) + pair);

  Stored<Element, 2> loaded[kHeight][kWidth];
  const auto load_row = [&](int y) {
#pragma unroll
    for (int x = 0; x < kWidth; ++x) loaded[y][x] = input.row(y).load(x, kIsByte<Element> ? zero_points(bytes) : 0);
  };
  wait_for_inputs();
#pragma unroll
  for (int y = 0; y < kRowsAhead; ++y) load_row(y);
#pragma unroll
  for (int y = 0; y < kHeight; ++y) {
    float2 values[kWidth];
#pragma unroll
    for (int x = 0; x < kWidth; ++x) {
      if constexpr (kIsByte<Element>) {
        values[x] = {loaded[y][x].steps(0, bytes), loaded[y][x].steps(1, bytes)};
      } else {
        values[x] = __half22float2(loaded[y][x].pair(0));
      }
    }
    if (y + kRowsAhead < kHeight) load_row(y + kRowsAhead);
    if (y + kEarlyWeightRows < kSize) load_weights(y + kEarlyWeightRows);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int tap_y = y - row * kStride;
      if (tap_y < 0 || tap_y >= kSize) continue;
#pragma unroll
      for (int i = 0; i < kSize * kColumns; ++i) {
        const float2 weight = weights[tap_y][i / kColumns], value = values[i % kColumns * kStride + i / kColumns];
        float2& sum = sums[row][i % kColumns];
        sum = {fmaf(value.x, weight.x, sum.x), fmaf(value.y, weight.y, sum.y)};
      }
    }
  }
  if constexpr (kIsByte<Element>) {
    finish_integers(params, corner, 2 * pair, exists, sums, scale, bias);
  } else if constexpr (kIsPool) {
    finish_means<kSize, kStride>(params, corner, 2 * pair, exists, sums);
  } else {
    finish_tile(params.epilogue, corner, 2 * pair, exists, sums);
  }
}

}  // namespace

#define ANYFER_DEFINE_WITH(Element, is_pool, suffix, size, stride, rows, columns, registers)          \
  extern "C" __global__ void __maxnreg__(registers)                                                   \
      depthwise_##size##s##stride##_##rows##x##columns##suffix(ANYFER_PARAMS TiledDepthwise params) { \
    convolve<Element, is_pool, size, stride, rows, columns>(params);                                  \
  }
#define ANYFER_DEFINE(...) ANYFER_DEFINE_WITH(__half, false, , __VA_ARGS__)
ANYFER_DEPTHWISE_TILES(ANYFER_DEFINE)
#define ANYFER_DEFINE_BYTES(...) ANYFER_DEFINE_WITH(uint8_t, false, _i8, __VA_ARGS__)
ANYFER_BYTE_DEPTHWISE_TILES(ANYFER_DEFINE_BYTES)
#define ANYFER_DEFINE_POOL(...) ANYFER_DEFINE_WITH(__half, true, _mean, __VA_ARGS__)
ANYFER_MEAN_POOL_TILES(ANYFER_DEFINE_POOL)

}  // namespace anyfer::cuda
