#pragma once

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

/// The whole epilogue for one sum that has its bias, to f32's precision, for any type and alignment.
ANYFER_RARE void finish_element(const Epilogue& epilogue, int output_offset, int residual_offset, float sum) {
  const Image &residual = epilogue.residual, &output = epilogue.output;
  const float extra =
      epilogue.residual_kind == Residual::none ? 0 : load_float(residual.data, residual.dtype, residual_offset);
  const bool adds_first = epilogue.residual_kind == Residual::before_activation;
  const float result = epilogue.activation(adds_first ? sum + extra : sum) + (adds_first ? 0 : extra);
  store_float(output, output_offset, result);
}

ANYFER_INLINE void finish_element(const Epilogue& epilogue, Pixel at, int channel, float sum) {
  finish_element(epilogue, epilogue.output.offset(at) + channel, epilogue.residual.offset(at) + channel, sum);
}

ANYFER_INLINE float quick_tanh(float x) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return tanhf(x);
#endif
}

/// Calls use(function) with the activation, to f16's precision. Branching once keeps each kind's code in one piece.
template <class Use>
ANYFER_INLINE void with_quick_activation(const Activation& activation, const Use& use) {
  using enum Activation::Kind;
  const float alpha = activation.alpha, beta = activation.beta;
  if (activation.kind == silu) {
    // x * sigmoid(x) = h + h * tanh(h) for h = x / 2: one special-function instruction instead of two.
    use([](float x) { return fmaf(0.5F * x, quick_tanh(0.5F * x), 0.5F * x); });
  } else if (activation.kind == none) {
    use([](float x) { return x; });
  } else if (activation.kind == clamp) {
    use([=](float x) { return fminf(fmaxf(x, alpha), beta); });
  } else if (activation.kind == leaky_relu) {
    use([=](float x) { return x < 0 ? alpha * x : x; });
  } else if (activation.kind == sigmoid) {
    use([](float x) { return __fdividef(1, 1 + __expf(-x)); });
  } else if (activation.kind == hard_swish) {
    use([](float x) { return x * __saturatef(fmaf(x, 1.0F / 6, 0.5F)); });
  } else {
    // erf(x / sqrt 2) as the tanh of an odd polynomial, which is within 3e-5 of GELU.
    use([](float x) {
      const float square = fminf(x * x, 50);
      return x * fmaf(0.5F, quick_tanh(x * fmaf(fmaf(-3.51517e-4F, square, 0.0370056F), square, 0.797508F)), 0.5F);
    });
  }
}

/// The epilogue for sums that have their bias. Without a residual, `residual` is zero.
template <class Activate>
ANYFER_INLINE Vector finish_vector(const Epilogue& epilogue, float (&sums)[kVectorHalves], const Vector& residual,
                                   const Activate& activate) {
  const bool adds_first = epilogue.residual_kind == Residual::before_activation;
  for (int i = 0; i < kVectorHalves; ++i) sums[i] = activate(adds_first ? sums[i] + residual[i] : sums[i]);
  return adds_first ? Vector::of(sums) : Vector::of(sums) + residual;
}

/// Stores a convolution's result.
template <int kCount>
ANYFER_INLINE void store_watched(const Epilogue& epilogue, const Halves<kCount>& result, bool exists, __half* to) {
  InfinityWatch watch;
  watch.see(result);
  result.store_if(exists, to);
  watch.report(epilogue.output.overflow, exists);
}

}  // namespace anyfer::cuda
