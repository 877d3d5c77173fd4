#pragma once

// The usual epilogues of integer convolutions, each in as few instructions as can be. QuickForm gives the arithmetic.

#include "backends/cuda/kernels/bytes.cuh"

namespace anyfer::cuda {

/// The nearest bytes, with ties to even and saturation. From compute capability 8.6 on, one instruction takes two.
template <int kCount>
ANYFER_INLINE Bytes<kCount> saturated(const float (&numbers)[kCount], uint32_t flip = 0) {
  Bytes<kCount> bytes;
#pragma unroll
  for (int i = 0; i < kCount / 4; ++i) {
    uint32_t word = 0;
    for (const int first : {4 * i + 2, 4 * i}) {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;"
          : "+r"(word)
          : "r"(__float2int_rn(numbers[first + 1])), "r"(__float2int_rn(numbers[first])));
    }
    bytes.words[i] = word ^ flip;
  }
  return bytes;
}

/// `numbers` are floats or Halves.
template <int kCount, class Numbers>
ANYFER_INLINE Bytes<kCount> as_bytes(const ByteLine& line, const Numbers& numbers) {
  float steps[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) steps[i] = fmaf(numbers[i], line.gain, line.offset);
  return saturated(steps, line.flip);
}

/// A byte times QuickForm::kTiny, which its bits are as a subnormal half.
template <int kCount>
ANYFER_INLINE float tiny(const Bytes<kCount>& bytes, int index) {
  return Halves<2>{__byte_perm(bytes.words[index / 4], 0, index % 4 < 2 ? 0x4140 : 0x4342)}[index % 2];
}

template <QuickForm::Kind kKind>
using QuickElement = std::conditional_t<QuickForm::gives_halves(kKind), __half, uint8_t>;

/// `x` are sums with the scales and biases that the form asks for, and `lookup` is its own or a copy.
template <QuickForm::Kind kKind, int kCount>
ANYFER_INLINE Stored<QuickElement<kKind>, kCount> finish_quickly(const QuickForm& form, const uint16_t* lookup,
                                                                 float (&x)[kCount], const Bytes<kCount>& residual,
                                                                 InfinityWatch& watch) {
  using enum QuickForm::Kind;
  Bytes<kCount> rounded{};
  if constexpr (kKind == rounded_residual || QuickForm::looks_up(kKind)) rounded = saturated(x);
  const auto entry = [&](int i) -> uint32_t { return lookup[__byte_perm(rounded.words[i / 4], 0, 0x4440 + i % 4)]; };
  if constexpr (kKind == looked_up) {
    Bytes<kCount> bytes{};
#pragma unroll
    for (int i = kCount - 1; i >= 0; --i) bytes.words[i / 4] = bytes.words[i / 4] * 256 + entry(i);
    return bytes;
  } else if constexpr (kKind == looked_up_halves) {
    Halves<kCount> halves;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) halves.pairs[i] = entry(2 * i + 1) * 65536 + entry(2 * i);
    watch.see(halves);
    return halves;
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (kKind == silu || kKind == silu_residual || kKind == silu_halves) x[i] = fmaf(x[i], quick_tanh(x[i]), x[i]);
      if (kKind == rounded_residual) x[i] = tiny(rounded, i);
      if (kKind == looked_up_residual) x[i] = Halves<2>{entry(i)}[0];
      if (kKind > linear_residual && kKind < linear_halves) x[i] = fmaf(x[i], form.gain, form.offset);
      if (QuickForm::has_residual(kKind)) x[i] = fmaf(tiny(residual, i), form.residual_gain, x[i]);
    }
    if constexpr (QuickForm::gives_halves(kKind)) {
      return packed<__half>(x, {}, watch);
    } else {
      return saturated(x, form.flip);
    }
  }
}

/// Calls use<kind>() if the form is of one of these kinds, and says whether it did.
template <QuickForm::Kind... kKinds, class Use>
ANYFER_INLINE bool with_kind(const QuickForm& form, const Use& use) {
  return ((form.kind == kKinds && (use.template operator()<kKinds>(), true)) || ...);
}

/// Where four neighbouring channels of a pixel lie in the output and the residual.
struct FourPlace {
  uint32_t output, residual;
  bool exists;
};

/// Any vectorised epilogue, for the eight sums that two neighbouring products leave with a thread: four channels of two
/// pixels, which have their scale and bias.
ANYFER_INLINE void requantise_eight(const Epilogue& epilogue, const Requantisation& integer, float (&x)[8],
                                    const FourPlace (&places)[2]) {
  const auto at = [&](int half, int i) -> float& { return x[i / 2 * 4 + 2 * half + i % 2]; };
  requantise(x, epilogue.activation, integer, epilogue.residual_kind, [&] {
    with_elements(epilogue.residual, [&]<class Element>(const Element* data) {
      const auto load = [&](int half) {
        return Stored<Element, 4>::load_if(places[half].exists, data + places[half].residual);
      };
      const Stored<Element, 4> runs[] = {load(0), load(1)};
#pragma unroll
      for (int i = 0; i < 8; ++i) at(i / 4, i % 4) += number_in(runs[i / 4], i % 4, integer.residual);
    });
  });
  with_elements(epilogue.output, [&]<class Element>(Element* data) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      InfinityWatch watch;
      packed<Element>({at(half, 0), at(half, 1), at(half, 2), at(half, 3)}, integer.output, watch)
          .store_if(places[half].exists, data + places[half].output);
      watch.report(epilogue.output.overflow, places[half].exists);
    }
  });
}

}  // namespace anyfer::cuda
