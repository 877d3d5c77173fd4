#pragma once

// Hopper's barriers in shared memory, its copy engine (TMA) and its warpgroup products (wgmma).
// Addresses of type uint32_t are in shared memory.

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

/// Completes a phase each time that its arrivals, and the bytes that they announced, are all in.
struct Barrier {
  static constexpr int kBytes = 8;
  uint32_t address;

  ANYFER_INLINE void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  ANYFER_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  ANYFER_INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  /// Waits for the end of the phase whose number has this parity. On a new barrier, parity 1 has ended already.
  ANYFER_INLINE void wait(int parity) const {
    asm volatile(
        "{\n.reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again;\n}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// True in one thread of the warp. Unlike a test of the lane, it lets the compiler see that no other thread follows.
ANYFER_INLINE bool elect_one() {
  int is_elected = 0;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.b32 %0, 1, 0, p;\n}" : "=r"(is_elected));
  return is_elected != 0;
}

/// Lets the copy engine and wgmma see what this thread has written there, such as new barriers.
ANYFER_INLINE void publish_shared_memory() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

ANYFER_INLINE void copy_bytes(uint32_t to, const void* from, int bytes, Barrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

ANYFER_INLINE void prefetch_map(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }

/// Copies the map's box from the given corner on. What lies outside the image arrives as zeros.
ANYFER_INLINE void copy_box(uint32_t to, const void* map, Pixel corner, int channel, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], "
      "[%6];" ::"r"(to),
      "l"(map), "r"(channel), "r"(corner.x), "r"(corner.y), "r"(corner.image), "r"(done.address)
      : "memory");
}

/// The same for a map with one more axis after the channels, which the box covers.
ANYFER_INLINE void copy_repeating_box(uint32_t to, const void* map, Pixel corner, int channel, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, 0, %3, %4, %5}], "
      "[%6];" ::"r"(to),
      "l"(map), "r"(channel), "r"(corner.x), "r"(corner.y), "r"(corner.image), "r"(done.address)
      : "memory");
}

/// Tells wgmma where a matrix is whose rows have 16 halves. It is read in blocks of 8 rows by 8 halves.
struct Descriptor {
  uint32_t low, high;

  /// Dense blocks, of which the two that share rows are neighbours.
  ANYFER_INLINE static Descriptor blocked(uint32_t address) { return {address >> 4 | 128 >> 4 << 16, 256 >> 4}; }

  /// Each row starts one vector after the one before, and so shares its first vector with that.
  ANYFER_INLINE static Descriptor overlapping(uint32_t address) { return {address >> 4 | 1 << 16, 128 >> 4}; }

  /// Rows as the copy engine swizzles them; see swizzled_layout.
  ANYFER_INLINE static Descriptor swizzled(uint32_t address, uint32_t layout) {
    return {address >> 4 | 1 << 16, layout};
  }

  ANYFER_INLINE Descriptor plus_vectors(uint32_t vectors) const { return {low + vectors, high}; }
  ANYFER_INLINE Descriptor plus_bytes(uint32_t bytes) const { return plus_vectors(bytes / kVectorBytes); }
  ANYFER_INLINE uint64_t bits() const { return uint64_t{high} << 32 | low; }
};

ANYFER_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
ANYFER_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPendingGroups>
ANYFER_INLINE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingGroups) : "memory");
}

/// Keeps the compiler from moving a use of the sums across this point, as it cannot see that products are under way.
template <int kCount>
ANYFER_INLINE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

template <int kCount>
ANYFER_INLINE void pin(int (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

// The instruction names every register of the sums, so its text and its operands are built up 16 columns at a time.
#define ANYFER_SUMS_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define ANYFER_SUMS_32 ANYFER_SUMS_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define ANYFER_SUMS_48 ANYFER_SUMS_32 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define ANYFER_SUMS_64 ANYFER_SUMS_48 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define ANYFER_SUMS_80 ANYFER_SUMS_64 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define ANYFER_SUMS_96 ANYFER_SUMS_80 ", %42, %43, %44, %45, %46, %47, %48, %49"
#define ANYFER_SUMS_112 ANYFER_SUMS_96 ", %50, %51, %52, %53, %54, %55, %56, %57"
#define ANYFER_SUMS_128 ANYFER_SUMS_112 ", %58, %59, %60, %61, %62, %63, %64, %65"
#define ANYFER_SUMS_144 ANYFER_SUMS_128 ", %66, %67, %68, %69, %70, %71, %72, %73"
#define ANYFER_SUMS_160 ANYFER_SUMS_144 ", %74, %75, %76, %77, %78, %79, %80, %81"
#define ANYFER_SUMS_176 ANYFER_SUMS_160 ", %82, %83, %84, %85, %86, %87, %88, %89"
#define ANYFER_SUMS_192 ANYFER_SUMS_176 ", %90, %91, %92, %93, %94, %95, %96, %97"
#define ANYFER_SUMS_208 ANYFER_SUMS_192 ", %98, %99, %100, %101, %102, %103, %104, %105"
#define ANYFER_SUMS_224 ANYFER_SUMS_208 ", %106, %107, %108, %109, %110, %111, %112, %113"
#define ANYFER_SUMS_240 ANYFER_SUMS_224 ", %114, %115, %116, %117, %118, %119, %120, %121"
#define ANYFER_SUMS_256 ANYFER_SUMS_240 ", %122, %123, %124, %125, %126, %127, %128, %129"
#define ANYFER_TIE_16(c, s) c((s)[0]), c((s)[1]), c((s)[2]), c((s)[3]), c((s)[4]), c((s)[5]), c((s)[6]), c((s)[7])
#define ANYFER_TIE_32(c, s) ANYFER_TIE_16(c, s), ANYFER_TIE_16(c, (s) + 8)
#define ANYFER_TIE_48(c, s) ANYFER_TIE_32(c, s), ANYFER_TIE_16(c, (s) + 16)
#define ANYFER_TIE_64(c, s) ANYFER_TIE_32(c, s), ANYFER_TIE_32(c, (s) + 16)
#define ANYFER_TIE_80(c, s) ANYFER_TIE_64(c, s), ANYFER_TIE_16(c, (s) + 32)
#define ANYFER_TIE_96(c, s) ANYFER_TIE_64(c, s), ANYFER_TIE_32(c, (s) + 32)
#define ANYFER_TIE_112(c, s) ANYFER_TIE_96(c, s), ANYFER_TIE_16(c, (s) + 48)
#define ANYFER_TIE_128(c, s) ANYFER_TIE_64(c, s), ANYFER_TIE_64(c, (s) + 32)
#define ANYFER_TIE_144(c, s) ANYFER_TIE_128(c, s), ANYFER_TIE_16(c, (s) + 64)
#define ANYFER_TIE_192(c, s) ANYFER_TIE_128(c, s), ANYFER_TIE_64(c, (s) + 64)
#define ANYFER_TIE_256(c, s) ANYFER_TIE_128(c, s), ANYFER_TIE_128(c, (s) + 64)

/// Defines start_product: sums[64 x columns] += a[64 x 16] * transposed(b[columns x 16]), by a whole warpgroup. For
/// integer sums the depth is 32, of unsigned bytes in `a` and signed ones in `b`.
#define ANYFER_DEFINE_PRODUCT(columns)                                                                                \
  ANYFER_INLINE void start_product(float (&sums)[(columns) / 2], Descriptor a, Descriptor b) {                        \
    uint64_t left = a.bits(), right = b.bits();                                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" ANYFER_SUMS_##columns               \
                 "}, %0, %1, 1, 1, 1, 0, 0;"                                                                          \
                 : "+l"(left), "+l"(right), ANYFER_TIE_##columns("+f", sums));                                        \
  }                                                                                                                   \
  ANYFER_INLINE void start_product(int (&sums)[(columns) / 2], Descriptor a, Descriptor b) {                          \
    uint64_t left = a.bits(), right = b.bits();                                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.u8.s8 {" ANYFER_SUMS_##columns "}, %0, %1, 1;" \
                 : "+l"(left), "+l"(right), ANYFER_TIE_##columns("+r", sums));                                        \
  }

/// The same with `a` in registers, laid out as for mma.sync. They are the operands after the sums, and then comes the
/// flag kIsByDepth, with which `b` is [16 x columns] and its rows are contiguous.
#define ANYFER_LEFT_16 "%10, %11, %12, %13"
#define ANYFER_LEFT_32 "%18, %19, %20, %21"
#define ANYFER_LEFT_48 "%26, %27, %28, %29"
#define ANYFER_LEFT_64 "%34, %35, %36, %37"
#define ANYFER_LEFT_80 "%42, %43, %44, %45"
#define ANYFER_LEFT_96 "%50, %51, %52, %53"
#define ANYFER_LEFT_112 "%58, %59, %60, %61"
#define ANYFER_LEFT_128 "%66, %67, %68, %69"
#define ANYFER_LEFT_192 "%98, %99, %100, %101"
#define ANYFER_LEFT_256 "%130, %131, %132, %133"
#define ANYFER_FLAG_16 "%14"
#define ANYFER_FLAG_32 "%22"
#define ANYFER_FLAG_48 "%30"
#define ANYFER_FLAG_64 "%38"
#define ANYFER_FLAG_80 "%46"
#define ANYFER_FLAG_96 "%54"
#define ANYFER_FLAG_112 "%62"
#define ANYFER_FLAG_128 "%70"
#define ANYFER_FLAG_192 "%102"
#define ANYFER_FLAG_256 "%134"
#define ANYFER_DEFINE_REGISTER_PRODUCT(columns, ...)                                                     \
  template <bool kIsByDepth = false>                                                                     \
  ANYFER_INLINE void start_product(float (&sums)[(columns) / 2], const uint32_t (&a)[4], Descriptor b) { \
    uint64_t unused = 0, right = b.bits();                                                               \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" ANYFER_SUMS_##columns  \
                 "}, {" ANYFER_LEFT_##columns "}, %1, 1, 1, 1, " ANYFER_FLAG_##columns ";"               \
                 : "+l"(unused), "+l"(right), ANYFER_TIE_##columns("+f", sums)                           \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(int{kIsByDepth}));                    \
  }                                                                                                      \
  ANYFER_INLINE void start_product(int (&sums)[(columns) / 2], const uint32_t (&a)[4], Descriptor b) {   \
    uint64_t unused = 0, right = b.bits();                                                               \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.u8.s8 {" ANYFER_SUMS_##columns    \
                 "}, {" ANYFER_LEFT_##columns "}, %1, 1;"                                                \
                 : "+l"(unused), "+l"(right), ANYFER_TIE_##columns("+r", sums)                           \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                          \
  }

}  // namespace anyfer::cuda
