#pragma once

// Loads and stores of quantised tensors, and the epilogue of an integer convolution.

#include <type_traits>

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

/// A kernel's Element is __half or uint8_t.
template <class Element>
constexpr bool kIsByte = std::is_same_v<Element, uint8_t>;

/// From two to sixteen neighbouring bytes as they lie in memory, which are loaded and stored at once.
template <int kCount>
struct alignas(kCount < 4 ? 4 : kCount) Bytes {
  static constexpr int kWords = (kCount + 3) / 4;
  uint32_t words[kWords];

  ANYFER_INLINE static Bytes load_if(bool condition, const uint8_t* from, uint32_t otherwise = 0) {
    Bytes loaded{{otherwise}};
    if constexpr (kCount == 2) {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p ld.global.u16 %0, [%2];\n}"
                   : "+r"(loaded.words[0])
                   : "r"(int{condition}), "l"(from));
    } else {
      const auto bits = Halves<kCount / 2>::load_if(condition, reinterpret_cast<const __half*>(from), otherwise);
      for (int i = 0; i < kWords; ++i) loaded.words[i] = bits.pairs[i];
    }
    return loaded;
  }

  ANYFER_INLINE void store_if(bool condition, uint8_t* to) const {
    if constexpr (kCount == 2) {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %0, 0;\n@p st.global.u16 [%1], %2;\n}" ::"r"(int{condition}),
                   "l"(to), "r"(words[0]));
    } else {
      Halves<kCount / 2> bits;
      for (int i = 0; i < kWords; ++i) bits.pairs[i] = words[i];
      bits.store_if(condition, reinterpret_cast<__half*>(to));
    }
  }

  ANYFER_INLINE float steps(int index, const Rounding& from) const {
    const uint32_t bits = __byte_perm(words[index / 4] ^ from.flip, kRounderBits, 0x7640 + index % 4);
    return __uint_as_float(bits) - __uint_as_float(kRounderBits + from.zero_point);
  }

  ANYFER_INLINE static Bytes of(const float (&numbers)[kCount], const Rounding& to) {
    Bytes packed{};
#pragma unroll
    for (int i = kCount - 1; i >= 0; --i)
      packed.words[i / 4] = packed.words[i / 4] * 256 + __float_as_uint(to.rounder_plus_steps(numbers[i]));
    for (uint32_t& word : packed.words) word = (word - (kRounderBits - to.zero_point) * kEachByte) ^ to.flip;
    return packed;
  }

  /// As a Pointwise casts floats.
  ANYFER_INLINE static Bytes cast_of(const float (&numbers)[kCount]) {
    Bytes packed{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) packed.words[i / 4] |= (truncate_to_int(numbers[i]) & 0xFF) << i % 4 * 8;
    return packed;
  }

  // Halves hold all steps exactly, and those from 1024 on have a byte in their lowest bits.
  ANYFER_INLINE Halves<kCount> steps(const Rounding& from) const {
    Halves<kCount> halves;
    for (int i = 0; i < kCount / 2; ++i) {
      halves.pairs[i] = __byte_perm(words[i / 2] ^ from.flip, 0x64, i % 2 == 0 ? 0x4140 : 0x4342);
      halves.set_pair(i, __hsub2(halves.pair(i), zero_point_from_1024(from)));
    }
    return halves;
  }

  ANYFER_INLINE static Bytes of_steps(Halves<kCount> halves, const Rounding& to) {
    Bytes packed;
    for (int i = 0; i < kCount / 2; ++i) halves.set_pair(i, __hadd2(halves.pair(i), zero_point_from_1024(to)));
    for (int i = 0; i < kWords; ++i)
      packed.words[i] = __byte_perm(halves.pairs[2 * i], halves.pairs[2 * i + 1], 0x6420) ^ to.flip;
    return packed;
  }

 private:
  ANYFER_INLINE static __half2 zero_point_from_1024(const Rounding& rounding) {
    return __half2half2(__ushort_as_half(0x6400 + rounding.zero_point));
  }
};

template <class Element, int kCount>
using Stored = std::conditional_t<kIsByte<Element>, Bytes<kCount>, Halves<kCount>>;

/// A word of bytes that stand for zero.
ANYFER_INLINE uint32_t zero_points(const Rounding& of) { return of.zero_point * kEachByte ^ of.flip; }

ANYFER_INLINE int load_steps(const Image& image, int offset, const Rounding& from) {
  return static_cast<uint8_t>(static_cast<const uint8_t*>(image.data)[offset] ^ from.flip) -
         static_cast<int>(from.zero_point);
}

// Numbers to and from a residual or an output, which is bytes if its rounding exists, and else floats.
template <int kCount>
ANYFER_INLINE float number_in(const Bytes<kCount>& run, int index, const Rounding& from) {
  return run.steps(index, from) * from.scale;
}
template <int kCount>
ANYFER_INLINE float number_in(const Halves<kCount>& run, int index, const Rounding&) {
  return run[index];
}

template <class Element, int kCount>
ANYFER_INLINE Stored<Element, kCount> packed(const float (&numbers)[kCount], const Rounding& to, InfinityWatch& watch) {
  if constexpr (kIsByte<Element>) {
    return Bytes<kCount>::of(numbers, to);
  } else {
    const Halves<kCount> halves = Halves<kCount>::of(numbers);
    watch.see(halves);
    return halves;
  }
}

/// Calls use<Element>(the image's data).
template <class Use>
ANYFER_INLINE void with_elements(const Image& image, const Use& use) {
  image.dtype == DType::f16 ? use(static_cast<__half*>(image.data)) : use(static_cast<uint8_t*>(image.data));
}

/// Takes sums that have their scale and bias up to the output's rounding. Unless kIsExact, activations have f16's
/// precision.
template <bool kIsExact = false, int kCount, class AddResidual>
ANYFER_INLINE void requantise(float (&numbers)[kCount], const Activation& activation, const Requantisation& integer,
                              Residual residual_kind, const AddResidual& add_residual) {
  const auto map = [&](auto function) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) numbers[i] = function(numbers[i]);
  };
  if (integer.sums.exists()) map([&](float x) { return integer.sums.rounded(x); });
#pragma unroll 1
  for (Residual place = Residual::before_activation;; place = Residual::after_activation) {  // One copy of the code.
    if (place == residual_kind) add_residual();
    if (place == Residual::after_activation) return;
    if (integer.gate.exists()) {
      const float unrounded = integer.gated.exists() ? 0 : 1;  // A rounding that does not exist gives 0.
      map([&](float x) {
        return fmaf(x, unrounded, integer.gated.rounded(x)) * integer.gate.rounded(__fdividef(1, 1 + __expf(-x)));
      });
    } else if constexpr (kIsExact) {
      map(activation);
    } else {
      with_quick_activation(activation, map);
    }
    if (integer.activated.exists()) map([&](float x) { return integer.activated.rounded(x); });
  }
}

/// The whole epilogue for one sum that has its scale and bias, for any type and alignment.
ANYFER_RARE void requantise_element(const Epilogue& epilogue, const Requantisation& integer, int output_offset,
                                    int residual_offset, float sum) {
  float numbers[] = {sum};
  requantise<true>(numbers, epilogue.activation, integer, epilogue.residual_kind, [&] {
    const Image& residual = epilogue.residual;
    numbers[0] += integer.residual.exists()
                      ? load_steps(residual, residual_offset, integer.residual) * integer.residual.scale
                      : load_float(residual.data, residual.dtype, residual_offset);
  });
  const Rounding& to = integer.output;
  if (!to.exists()) return store_float(epilogue.output, output_offset, numbers[0]);
  static_cast<uint8_t*>(epilogue.output.data)[output_offset] =
      (__float_as_uint(to.rounder_plus_steps(numbers[0])) + to.zero_point) ^ to.flip;
}

}  // namespace anyfer::cuda
