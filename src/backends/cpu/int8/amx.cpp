#include "backends/cpu/int8/amx.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#include "backends/cpu/bf16/x86.hpp"
#include "backends/cpu/int8/tiles.hpp"

#define ANYFER_BYTE_VECTORS __attribute__((target("avx512f,avx512bw,bmi2")))

namespace anyfer::cpu {
namespace {

/// Assembly, as GCC's intrinsics take a tile's number only as a literal, and do not say that they touch memory.
struct AmxTiles {
  template <int kTile>
  static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }

  template <int kTile>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }

  template <int kSums, int kPixels, int kWeights>
  static void multiply() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kPixels), "i"(kWeights));
  }

  ANYFER_BYTE_VECTORS static void copy(const uint8_t* from, int64_t bytes, uint8_t* to) {
    for (int64_t done = 0; done < bytes; done += kTileBytes) {
      const __mmask64 mask = _bzhi_u64(~uint64_t{0}, std::min<int64_t>(bytes - done, kTileBytes));
      _mm512_mask_storeu_epi8(to + done, mask, _mm512_maskz_loadu_epi8(mask, from + done));
    }
  }
};

ANYFER_BYTE_VECTORS __attribute__((flatten)) void multiply_on_amx(const IntegerProduct& product, int32_t* sums) {
  TileProduct<AmxTiles>::multiply(product, sums);
}

void configure_integer_tiles() {
  static constexpr TileConfiguration kConfiguration{
      .rows = {kPixelRows, kPixelRows, kPixelRows, kPixelRows, kPixelRows, kPixelRows, kTileWords, kTileWords}};
  asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
}

std::optional<IntegerRoutines> find_amx_routines() {
  IntegerRoutines routines = *supported_integer_routines().front();
  if (routines.lanes != kTileWords || routines.word_elements != 4 || !__builtin_cpu_supports("amx-int8") ||
      !may_use_tiles())
    return std::nullopt;
  routines.name = "AMX";
  routines.multiply = multiply_on_amx;
  routines.begin = configure_integer_tiles;
  routines.end = [] { asm volatile("tilerelease"); };
  return routines;
}

}  // namespace

const IntegerRoutines* amx_integer_routines() {
  static const std::optional<IntegerRoutines> found = find_amx_routines();
  return found ? &*found : nullptr;
}

}  // namespace anyfer::cpu

#else

const anyfer::cpu::IntegerRoutines* anyfer::cpu::amx_integer_routines() { return nullptr; }

#endif
