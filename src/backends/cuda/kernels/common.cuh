#pragma once

#include <cuda_fp16.h>

#include "backends/cuda/params/loops.hpp"

// Kernels take their one parameter in place. Pascal cannot, and each thread would copy it all to pass a part to a call.
#define ANYFER_INLINE __device__ __forceinline__
#if __CUDA_ARCH__ >= 700
#define ANYFER_PARAMS const __grid_constant__
#define ANYFER_RARE __device__ __noinline__ inline
#else
#define ANYFER_PARAMS const
#define ANYFER_RARE ANYFER_INLINE
#endif
#define ANYFER_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

namespace anyfer::cuda {

constexpr unsigned kWholeWarp = 0xFFFFFFFF;

/// The block's shared memory from a byte offset on. No kernel has any other.
template <class T>
ANYFER_INLINE T* shared(int offset = 0) {
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory is never initialised.
  extern __shared__ __align__(1024) unsigned char shared_memory[];
  return reinterpret_cast<T*>(shared_memory + offset);
}

ANYFER_INLINE uint32_t shared_address(int offset = 0) { return __cvta_generic_to_shared(shared<char>()) + offset; }

/// Waits until the kernels before this one are done, and lets the next ones start to fetch their weights. Every block
/// calls it before it reads an input, writes an output or leaves. As inputs can change after a kernel has started, they
/// are never read through __ldg or __restrict__.
ANYFER_INLINE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// The shuffle tells the compiler that the whole warp agrees, so that what follows from it stays in uniform registers.
ANYFER_INLINE int warp_number() { return __shfl_sync(kWholeWarp, threadIdx.x / kWarpThreads, 0); }

/// Saturates, so that the spare threads of the largest grid stay beyond every count.
ANYFER_INLINE int thread_number() { return min(blockIdx.x * blockDim.x + threadIdx.x, unsigned{INT32_MAX}); }

ANYFER_INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// An element that is f32 or f16.
ANYFER_INLINE float load_float(const void* data, DType dtype, int offset) {
  return dtype == DType::f32 ? static_cast<const float*>(data)[offset]
                             : __half2float(static_cast<const __half*>(data)[offset]);
}

/// The magnitude of a finite number, and else NaN, which fmaxf passes over.
ANYFER_INLINE float finite_size(float value) { return fmaf(value, 0, fabsf(value)); }

/// Raises the flag, if there is one, where f16 would make one of the finite values infinite.
template <int kCount>
ANYFER_INLINE void check_range(uint32_t* overflow, const float (&values)[kCount]) {
  float largest = 0;
  for (const float value : values) largest = fmaxf(largest, finite_size(value));
  if (largest >= kBeyondHalf && overflow) *overflow = 1;
}

/// `output` is a Strided or an Image.
template <class Output>
ANYFER_INLINE void store_float(const Output& output, int offset, float value) {
  if (output.dtype == DType::f32) {
    static_cast<float*>(output.data)[offset] = value;
  } else {
    static_cast<__half*>(output.data)[offset] = __float2half(value);
    check_range(output.overflow, {value});
  }
}

/// Neighbouring halves that are loaded and stored at once.
template <int kCount>
struct alignas(2 * kCount) Halves {
  uint32_t pairs[kCount / 2];

  ANYFER_INLINE static Halves load(const void* data, int offset) {
    return *reinterpret_cast<const Halves*>(static_cast<const __half*>(data) + offset);
  }
  ANYFER_INLINE void store(void* data, int offset) const {
    *reinterpret_cast<Halves*>(static_cast<__half*>(data) + offset) = *this;
  }

  // With a predicate instead of a branch, the compiler keeps several loads in flight and interleaves several stores'
  // work.
  ANYFER_INLINE static Halves load_if(bool condition, const __half* from, uint32_t otherwise = 0) {
    Halves loaded;
    for (uint32_t& pair : loaded.pairs) pair = otherwise;
    uint32_t* pairs = loaded.pairs;
    if constexpr (kCount == kVectorHalves) {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %4, 0;\n@p ld.global.v4.b32 {%0, %1, %2, %3}, [%5];\n}"
                   : "+r"(pairs[0]), "+r"(pairs[1]), "+r"(pairs[2]), "+r"(pairs[3])
                   : "r"(int{condition}), "l"(from));
    } else if constexpr (kCount == 2) {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p ld.global.b32 %0, [%2];\n}"
                   : "+r"(pairs[0])
                   : "r"(int{condition}), "l"(from));
    } else {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %2, 0;\n@p ld.global.v2.b32 {%0, %1}, [%3];\n}"
                   : "+r"(pairs[0]), "+r"(pairs[1])
                   : "r"(int{condition}), "l"(from));
    }
    return loaded;
  }
  ANYFER_INLINE void store_if(bool condition, __half* to) const {
    if constexpr (kCount == kVectorHalves) {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %0, 0;\n@p st.global.v4.b32 [%1], {%2, %3, %4, %5};\n}" ::"r"(
                       int{condition}),
                   "l"(to), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]));
    } else if constexpr (kCount == 2) {
      asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %0, 0;\n@p st.global.b32 [%1], %2;\n}" ::"r"(int{condition}),
                   "l"(to), "r"(pairs[0]));
    } else {
      asm volatile(
          "{\n.reg .pred p;\nsetp.ne.b32 p, %0, 0;\n@p st.global.v2.b32 [%1], {%2, %3};\n}" ::"r"(int{condition}),
          "l"(to), "r"(pairs[0]), "r"(pairs[1]));
    }
  }

  ANYFER_INLINE __half2 pair(int index) const { return reinterpret_cast<const __half2&>(pairs[index]); }
  ANYFER_INLINE float operator[](int index) const {
    return index % 2 == 0 ? __low2float(pair(index / 2)) : __high2float(pair(index / 2));
  }
  ANYFER_INLINE void set_pair(int index, __half2 both) { pairs[index] = reinterpret_cast<const uint32_t&>(both); }
  ANYFER_INLINE void set_pair(int index, float low, float high) { set_pair(index, __floats2half2_rn(low, high)); }

  template <int kFewer>
  ANYFER_INLINE Halves<kFewer> front() const {
    Halves<kFewer> part;
    for (int i = 0; i < kFewer / 2; ++i) part.pairs[i] = pairs[i];
    return part;
  }
  template <int kFewer>
  ANYFER_INLINE void set_front(const Halves<kFewer>& part) {
    for (int i = 0; i < kFewer / 2; ++i) pairs[i] = part.pairs[i];
  }

  ANYFER_INLINE Halves operator+(Halves other) const {
    for (int i = 0; i < kCount / 2; ++i) other.set_pair(i, __hadd2(pair(i), other.pair(i)));
    return other;
  }

  ANYFER_INLINE static Halves of(const float (&values)[kCount]) {
    Halves packed;
    for (int i = 0; i < kCount / 2; ++i) packed.set_pair(i, values[2 * i], values[2 * i + 1]);
    return packed;
  }
};

using Vector = Halves<kVectorHalves>;

/// Looks for infinities among packed halves, at a fraction of the cost of check_range.
class InfinityWatch {
 public:
  template <int kCount>
  ANYFER_INLINE void see(const Halves<kCount>& halves) {
    for (int i = 0; i < kCount / 2; ++i) {
#if __CUDA_ARCH__ >= 800
      seen_ = __hmax2(seen_, __habs2(halves.pair(i)));
#else
      seen_ = __hadd2(__heq2(__habs2(halves.pair(i)), infinities()), seen_);
#endif
    }
  }

  ANYFER_INLINE bool has_seen() const {
#if __CUDA_ARCH__ >= 800
    return !__hbneu2(seen_, infinities());
#else
    return reinterpret_cast<const uint32_t&>(seen_) != 0;
#endif
  }

  /// Raises the flag, if there is one. What a thread does not store does not count.
  ANYFER_INLINE void report(uint32_t* overflow, bool counts = true) const {
    if (counts && has_seen() && overflow) *overflow = 1;
  }

 private:
  ANYFER_INLINE static __half2 infinities() { return __half2half2(__ushort_as_half(0x7C00)); }

  __half2 seen_ = __float2half2_rn(0);
};

/// Reads constant floats from an address aligned to 16 bytes, or a single one.
template <int kCount>
ANYFER_INLINE void load_constants(float (&values)[kCount], const float* from) {
  if constexpr (kCount == 1) {
    values[0] = __ldg(from);
  } else {
    for (int i = 0; i < kCount; i += 4) {
      const float4 four = __ldg(reinterpret_cast<const float4*>(from + i));
      values[i] = four.x, values[i + 1] = four.y, values[i + 2] = four.z, values[i + 3] = four.w;
    }
  }
}

}  // namespace anyfer::cuda
