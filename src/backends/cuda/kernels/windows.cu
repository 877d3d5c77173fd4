// Depthwise convolution and pooling. Neighbouring threads take neighbouring channels, and the cache serves the overlap
// between windows.

#include "backends/cuda/kernels/epilogue.cuh"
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

/// Calls visit(tap, whether it is inside the image, its offset). A kSize that is not 0 is that of a square window, for
/// which the loops unroll and the loads overlap.
template <int kSize, class Visit>
ANYFER_INLINE void for_each_tap(const ChannelWindow& params, const Place& place, const Visit& visit) {
  const Sliding& sliding = params.sliding;
  const int height = kSize > 0 ? kSize : sliding.window.height.value;
  const int width = kSize > 0 ? kSize : sliding.window.width.value;
  const Pixel first = sliding.first_tap(place.output);
#pragma unroll(kSize > 0 ? kSize : 1)
  for (int y = 0; y < height; ++y) {
#pragma unroll(kSize > 0 ? kSize : 4)
    for (int x = 0; x < width; ++x) {
      const Pixel at = first + Pixel{0, y * sliding.dilation.y, x * sliding.dilation.x};
      visit(y * width + x, at.is_inside(params.input.size),
            params.input.offset(at) + place.channel * params.input.channel_stride);
    }
  }
}

ANYFER_INLINE Vector load_or(const Image& image, bool is_inside, int offset, uint32_t pair) {
  return is_inside ? Vector::load(image.data, offset) : Vector{{pair, pair, pair, pair}};
}

template <int kSize>
ANYFER_INLINE void convolve_vector(const ChannelWindow& params) {
  const Place place(params, kVectorHalves);
  const Epilogue& epilogue = params.epilogue;
  const auto* weights = static_cast<const uint4*>(params.weights) + place.channel / kVectorHalves;
  float sums[kVectorHalves];
  load_constants(sums, epilogue.bias + place.channel);
  wait_for_inputs();
  if (!place.exists) return;
  const Vector residual = load_or(epilogue.residual, epilogue.residual_kind != Residual::none,
                                  epilogue.residual.offset(place.output) + place.channel, 0);
  for_each_tap<kSize>(params, place, [&](int tap, bool is_inside, int offset) {
    const uint4 words = __ldg(weights + tap * params.pixel_threads.value);
    const Vector filter{{words.x, words.y, words.z, words.w}}, pixel = load_or(params.input, is_inside, offset, 0);
    for (int i = 0; i < kVectorHalves; ++i) sums[i] += pixel[i] * filter[i];
  });
  const auto add_residual_if = [&](Residual kind) {
    for (int i = 0; i < kVectorHalves; ++i) sums[i] += epilogue.residual_kind == kind ? residual[i] : 0;
  };
  add_residual_if(Residual::before_activation);
  with_quick_activation(epilogue.activation, [&](auto activate) {
    for (float& sum : sums) sum = activate(sum);
  });
  add_residual_if(Residual::after_activation);
  Vector::of(sums).store(epilogue.output.data, epilogue.output.offset(place.output) + place.channel);
}

ANYFER_INLINE __half2 larger_of(__half2 a, __half2 b) {
#if __CUDA_ARCH__ >= 800
  return __hmax2(a, b);
#else
  return __floats2half2_rn(fmaxf(__low2float(a), __low2float(b)), fmaxf(__high2float(a), __high2float(b)));
#endif
}

template <int kSize>
ANYFER_INLINE void max_pool_vector(const ChannelWindow& params) {
  constexpr uint32_t kMinusInfinities = 0xFC00FC00;
  const Place place(params, kVectorHalves);
  wait_for_inputs();
  if (!place.exists) return;
  Vector largest = load_or(params.input, false, 0, kMinusInfinities);
  for_each_tap<kSize>(params, place, [&](int, bool is_inside, int offset) {
    const Vector pixel = load_or(params.input, is_inside, offset, kMinusInfinities);
    for (int i = 0; i < kVectorHalves / 2; ++i) largest.set_pair(i, larger_of(largest.pair(i), pixel.pair(i)));
  });
  largest.store(params.epilogue.output.data, params.epilogue.output.offset(place.output) + place.channel);
}

}  // namespace

#define ANYFER_DEFINE(suffix, size)                                                                              \
  ANYFER_KERNEL(kWindowThreads) depthwise##suffix(ANYFER_PARAMS ChannelWindow params) { convolve_vector<size>(params); } \
  ANYFER_KERNEL(kWindowThreads) max_pool##suffix(ANYFER_PARAMS ChannelWindow params) { max_pool_vector<size>(params); }
ANYFER_DEFINE(, 0)
ANYFER_DEFINE(_3x3, 3)
ANYFER_DEFINE(_5x5, 5)

ANYFER_KERNEL(kWindowThreads) window_plain(ANYFER_PARAMS ChannelWindow params) {
  const Place place(params, 1);
  wait_for_inputs();
  if (!place.exists) return;
  const Kind kind = params.kind;
  const float* weights = static_cast<const float*>(params.weights) + place.channel;
  const float nothing = kind == Kind::max ? -INFINITY : 0;
  float result = kind == Kind::depthwise ? __ldg(params.epilogue.bias + place.channel) : nothing;
  int count = 0;
  for_each_tap<0>(params, place, [&](int tap, bool is_inside, int offset) {
    const float value = is_inside ? load_float(params.input.data, params.input.dtype, offset) : nothing;
    const float weight = kind == Kind::depthwise ? __ldg(weights + tap * params.pixel_threads.value) : 1;
    result = kind == Kind::max ? fmaxf(result, value) : fmaf(value, weight, result);
    count += is_inside;
  });
  finish_element(params.epilogue, place.output, place.channel, kind == Kind::mean ? result / max(count, 1) : result);
}

}  // namespace anyfer::cuda
