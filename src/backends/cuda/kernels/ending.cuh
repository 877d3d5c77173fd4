#pragma once

// The endings of params/ending.hpp.

#include <numbers>

#include "backends/cuda/kernels/quick_bytes.cuh"
#include "backends/cuda/kernels/sums.cuh"
#include "backends/cuda/params/ending.hpp"

namespace anyfer::cuda {

ANYFER_INLINE void store_float_if(bool condition, float* to, float number) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %0, 0;\n@p st.global.f32 [%1], %2;\n}" ::"r"(int{condition}), "l"(to),
               "f"(number));
}

/// e^x and 1 / x without the instructions that look after subnormal numbers.
ANYFER_INLINE float quick_exp(float x) {
  x *= std::numbers::log2e_v<float>;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

ANYFER_INLINE float quick_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// A thread's pixel in an output of floats.
struct FloatPixel {
  float* first_channel;
  int channels;  ///< Of the warp's that are to be read: none where the pixel lies outside the image.
};

/// For a warp whose first column is channel `first` of the convolution. Eight lanes write neighbouring pixels.
template <int kColumns>
ANYFER_INLINE void decode(const Ending& ending, Sums<kColumns> logits, const FloatPixel (&pixels)[2], int first,
                          int channel_stride) {
  if (ending.kind != Ending::Kind::expectation) {
    if (ending.kind == Ending::Kind::sigmoid_planes) {
#pragma unroll
      for (float& x : logits.sums) x = quick_inverse(1 + quick_exp(-x));
    }
    Sums<kColumns>::for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
      float* to = pixels[half].first_channel + (first + channel) * channel_stride;
      const int left = pixels[half].channels - channel;
#pragma unroll
      for (int i = 0; i < kRun; ++i) store_float_if(i < left, to + i * channel_stride, logits.sum(kPiece, half, i));
    });
    return;
  }
  Sums<kColumns>::for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
    const auto over_side = [](float own, auto combine) {  // Two or four neighbouring lanes have a side's bins.
#pragma unroll
      for (int distance = 1; distance < Ending::kBins / kRun; distance *= 2)
        own = combine(own, __shfl_xor_sync(kWholeWarp, own, distance));
      return own;
    };
    float largest = logits.sum(kPiece, half, 0), total = 0, moment = 0;
#pragma unroll
    for (int i = 1; i < kRun; ++i) largest = fmaxf(largest, logits.sum(kPiece, half, i));
    largest = over_side(largest, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float share = quick_exp(logits.sum(kPiece, half, i) - largest);
      total += share, moment = fmaf(share, i, moment);
    }
    const auto add = [](float a, float b) { return a + b; };
    const unsigned bin = channel % Ending::kBins, side = (first + channel) / Ending::kBins;
    const float mean = over_side(fmaf(total, bin, moment), add) * quick_inverse(over_side(total, add));
    store_float_if(bin == 0 && channel < pixels[half].channels, pixels[half].first_channel + side * channel_stride,
                   mean);
  });
}

}  // namespace anyfer::cuda
