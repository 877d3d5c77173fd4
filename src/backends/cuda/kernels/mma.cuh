#pragma once

// The warp-level matrix and copy instructions of Ampere, each with what stands in for it on Turing.

#include "backends/cuda/kernels/common.cuh"

namespace anyfer::cuda {

/// Four 8x8 matrices of halves. Lane 8m + r gives the address of row r of matrix m.
ANYFER_INLINE void load_matrices(uint32_t (&matrices)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(address)
               : "memory");
}

/// sums[16 x 8] += a[16 x 16] * b[16 x 8]. The matrices of `a` are top left, bottom left, top right and bottom right.
ANYFER_INLINE void multiply(float* sums, const uint32_t (&a)[4], uint32_t b_top, uint32_t b_bottom) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_top), "r"(b_bottom));
#else
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b_top : b_bottom));
  }
#endif
}

/// The same with a depth of 32, of unsigned bytes in `a` and signed ones in `b`.
ANYFER_INLINE void multiply(int* sums, const uint32_t (&a)[4], uint32_t b_top, uint32_t b_bottom) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_top), "r"(b_bottom));
#else
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b_top : b_bottom));
  }
#endif
}

/// Starts to copy a vector to a byte offset in shared memory, or to write zeros there. The condition is a predicate
/// instead of a branch.
ANYFER_INLINE void copy_vector_if(bool condition, int to, const void* from, bool is_wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %3, 0;\n@p cp.async.cg.shared.global [%0], [%1], 16, %2;\n}" ::"r"(
                   shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(is_wanted ? kVectorBytes : 0), "r"(int{condition}));
#else
  const uint4 vector = condition && is_wanted ? __ldcg(static_cast<const uint4*>(from)) : uint4{};
  if (condition) *shared<uint4>(to) = vector;
#endif
}

ANYFER_INLINE void copy_vector(int to, const void* from, bool is_wanted = true) {
  copy_vector_if(true, to, from, is_wanted);
}

/// Like copy_vector, for two halves.
ANYFER_INLINE void copy_pair(int to, const void* from, bool is_wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(is_wanted ? 4 : 0));
#else
  *shared<uint32_t>(to) = is_wanted ? *static_cast<const uint32_t*>(from) : 0;
#endif
}

/// Like copy_vector, for half of one.
ANYFER_INLINE void copy_half_vector(int to, const void* from, bool is_wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(is_wanted ? 8 : 0));
#else
  *shared<uint2>(to) = is_wanted ? __ldcg(static_cast<const uint2*>(from)) : uint2{};
#endif
}

/// Closes a group of copies.
ANYFER_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all of this thread's groups of copies but the last `pending`, which is at most 3.
ANYFER_INLINE void wait_for_copies([[maybe_unused]] int pending) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group 3;" ::: "memory");
  if (pending < 3) asm volatile("cp.async.wait_group 2;" ::: "memory");
  if (pending < 2) asm volatile("cp.async.wait_group 1;" ::: "memory");
  if (pending < 1) asm volatile("cp.async.wait_group 0;" ::: "memory");
#endif
}

}  // namespace anyfer::cuda
