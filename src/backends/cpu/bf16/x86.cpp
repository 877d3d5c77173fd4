#include "backends/cpu/bf16/x86.hpp"

#ifdef __x86_64__

#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#define ANYFER_AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,avx512bf16,bmi2")))
#define ANYFER_AMX __attribute__((target("amx-tile,amx-bf16")))

namespace anyfer::cpu {
namespace {

ANYFER_AVX512 uint32_t first_lanes(int64_t count) { return _bzhi_u32(~0U, std::clamp<int64_t>(count, 0, 32)); }

ANYFER_AVX512 __m512i round_both(__m512 low, __m512 high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

ANYFER_AVX512 void round_pixels(Matrix<const float> from, int64_t pixels, int64_t channels, Bf16Pixels to) {
  const uint32_t rest = first_lanes(channels % kChunk);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const float* source = from.at(pixel, 0);
    Bf16* target = to.data + pixel * to.pixel_step;
    for (int64_t left = channels; left >= kChunk; left -= kChunk, source += kChunk, target += to.chunk_step) {
      _mm512_storeu_si512(target, round_both(_mm512_loadu_ps(source), _mm512_loadu_ps(source + 16)));
    }
    if (rest == 0) continue;
    const __m512 low = _mm512_maskz_loadu_ps(rest, source), high = _mm512_maskz_loadu_ps(rest >> 16, source + 16);
    _mm512_mask_storeu_epi16(target, rest, round_both(low, high));
  }
}

ANYFER_AVX512 void round_planes(Matrix<const float> from, int64_t pixels, int64_t channels, Bf16* to) {
  // Where each element of 16 pixels is among 16 of each of the four planes.
  static constexpr auto kInterleave = [] {
    std::array<uint16_t, 16 * kThinPitch> places{};
    for (int i = 0; i < std::ssize(places); ++i) places[i] = i % kThinPitch * 16 + i / kThinPitch;
    return places;
  }();
  for (int64_t done = 0; done < pixels; done += 16) {
    __m512 planes[kThinPitch];
    for (int c = 0; c < kThinPitch; ++c) {
      planes[c] = _mm512_maskz_loadu_ps(c < channels ? first_lanes(pixels - done) : 0, from.at(done, c));
    }
    const __m512i front = round_both(planes[0], planes[1]), back = round_both(planes[2], planes[3]);
    for (const int first : {0, 32}) {
      _mm512_mask_storeu_epi16(to + done * kThinPitch + first, first_lanes((pixels - done) * kThinPitch - first),
                               _mm512_permutex2var_epi16(front, _mm512_loadu_si512(&kInterleave[first]), back));
    }
  }
}

/// Into the second-level cache, as the first is full of operands.
inline void prefetch_some(Upcoming& upcoming, int lines) {
  Region& region = upcoming.weights.floats > 0 ? upcoming.weights : upcoming.input;
  if (region.floats <= 0) return;
  for (int i = 0; i < lines; ++i) __builtin_prefetch(region.start + i * kCacheLineFloats, 0, 2);
  region = {region.start + lines * kCacheLineFloats, region.floats - lines * kCacheLineFloats};
}

template <int kVectors>
ANYFER_AVX512 void multiply_vectors(const Bf16Product& product, Upcoming& upcoming, float* to) {
  constexpr int kRows = 8;
  for (int first = 0; first < product.rows; first += kRows, to += kRows * kBlockSide) {
    __m512 sums[kRows * kVectors] = {};
    const Bf16* weights = product.weights;
    for (int64_t j = 0; j < product.chunks; ++j, weights += kVectors * kTileElements) {
      prefetch_some(upcoming, (product.prefetched_lines * kRows + product.rows - 1) / product.rows);
      const Bf16* rows = product.first_row + first * product.row_step + product.chunk_offsets[j];
      for (int k = 0; k < kChunk; k += 2) {
#pragma GCC unroll 16
        for (int i = 0; i < kRows * kVectors; ++i) {
          const __m512i pair =
              _mm512_set1_epi32(_mm_cvtsi128_si32(_mm_loadu_si32(rows + i / kVectors * product.row_step + k)));
          const __m512i factors = _mm512_load_si512(weights + i % kVectors * kTileElements + k * kTileSide);
          sums[i] = _mm512_dpbf16_ps(sums[i], reinterpret_cast<__m512bh>(pair), reinterpret_cast<__m512bh>(factors));
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      _mm512_store_ps(to + i / kVectors * kBlockSide + i % kVectors * kTileSide, sums[i]);
    }
  }
}

void multiply_with_vectors(const Bf16Product& product, Upcoming& upcoming, float* sums) {
  (product.columns > kTileSide ? multiply_vectors<2> : multiply_vectors<1>)(product, upcoming, sums);
}

ANYFER_AMX void configure_tiles() {
  static constexpr TileConfiguration kConfiguration;
  _tile_loadconfig(&kConfiguration);
}

ANYFER_AMX void release_tiles() { _tile_release(); }

/// Tiles 0 to 3 hold sums, 4 and 5 pixels, and 6 and 7 weights.
template <bool kTall, bool kWide>
ANYFER_AMX void multiply_tiles(const Bf16Product& product, Upcoming& upcoming, float* sums) {
  constexpr int64_t kWeightRowBytes = kChunk * sizeof(Bf16), kSumRowBytes = kBlockSide * sizeof(float);
  const int64_t row_bytes = product.row_step * sizeof(Bf16);
  _tile_zero(0);
  if (kWide) _tile_zero(1);
  if (kTall) _tile_zero(2);
  if (kTall && kWide) _tile_zero(3);
  const Bf16* weights = product.weights;
  for (int64_t j = 0; j < product.chunks; ++j, weights += (kWide ? 2 : 1) * kTileElements) {
    const Bf16* rows = product.first_row + product.chunk_offsets[j];
    _tile_loadd(4, rows, row_bytes);
    _tile_loadd(6, weights, kWeightRowBytes);
    _tile_dpbf16ps(0, 4, 6);
    if (kWide) _tile_loadd(7, weights + kTileElements, kWeightRowBytes);
    if (kWide) _tile_dpbf16ps(1, 4, 7);
    if (kTall) _tile_loadd(5, rows + kTileSide * product.row_step, row_bytes);
    if (kTall) _tile_dpbf16ps(2, 5, 6);
    if (kTall && kWide) _tile_dpbf16ps(3, 5, 7);
    prefetch_some(upcoming, product.prefetched_lines);
  }
  _tile_stored(0, sums, kSumRowBytes);
  if (kWide) _tile_stored(1, sums + kTileSide, kSumRowBytes);
  if (kTall) _tile_stored(2, sums + kTileSide * kBlockSide, kSumRowBytes);
  if (kTall && kWide) _tile_stored(3, sums + kTileSide * kBlockSide + kTileSide, kSumRowBytes);
}

void multiply_with_tiles(const Bf16Product& product, Upcoming& upcoming, float* sums) {
  constexpr std::array kShapes{multiply_tiles<false, false>, multiply_tiles<false, true>, multiply_tiles<true, false>,
                               multiply_tiles<true, true>};
  kShapes[2 * (product.rows > kTileSide) + (product.columns > kTileSide)](product, upcoming, sums);
}

}  // namespace

/// See the kernel's Documentation/arch/x86/xstate.rst.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return __builtin_cpu_supports("amx-tile") && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

bool has_bf16_instructions() { return __builtin_cpu_supports("avx512bf16"); }

std::vector<Bf16Routines> x86_bf16_routines() {
  // A tile is 256 instructions. AMD runs them as fast as f32 multiply-adds, and Intel at a third of that or less.
  const double vector_cycles = __builtin_cpu_is("amd") ? 280 : 768;
  std::vector<Bf16Routines> found{
      {"AVX512-BF16", vector_cycles, round_pixels, round_planes, [] {}, [] {}, multiply_with_vectors}};
  if (__builtin_cpu_supports("amx-bf16") && may_use_tiles()) {
    found.push_back({"AMX", 40, round_pixels, round_planes, configure_tiles, release_tiles, multiply_with_tiles});
  }
  return found;
}

}  // namespace anyfer::cpu

#else

bool anyfer::cpu::has_bf16_instructions() { return false; }
std::vector<anyfer::cpu::Bf16Routines> anyfer::cpu::x86_bf16_routines() { return {}; }

#endif
