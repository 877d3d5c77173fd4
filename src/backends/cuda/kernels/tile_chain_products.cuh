#pragma once

// Where each step of a layer of params/tile_chain.hpp takes its left factors from. tile_chain.cuh says what a `Unit`
// is.

#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/kernels/sums.cuh"
#include "backends/cuda/params/tile_chain.hpp"

namespace anyfer::cuda {

/// A layer's results as left factors of the next product, whose depth is their columns. Bytes fill only two of each
/// four registers.
template <int kChannels, int kFragments>
struct ChainFactors {
  uint32_t registers[kChannels / kStepChannels][kFragments][4];
};

/// Adds the products of one part. `rows` are the lane's addresses in each source.
template <class Unit, ChainShape kShape, int kColumns, int kFragments, int kSources, int kHanded>
ANYFER_INLINE void multiply_part(const ChainStage& stage, uint32_t weights, Sums<kColumns> (&fragments)[kFragments],
                                 int part, const uint32_t (&rows)[kSources][kFragments],
                                 const ChainFactors<kHanded, kFragments>& handed) {
  using Kind = ChainShape::Kind;
  constexpr int kStepBytes = kColumns * kColumnStepBytes;
  const auto window_from = [&](int first_slice) {
    return [&, first_slice](int step, int i, uint32_t (&to)[4]) {
      const int tap = step % kShape.taps, slice = first_slice + step / kShape.taps;
      load_matrices(to, rows[0][i] + (tap == 0 ? 0 : stage.offsets[tap]) + slice * kColumnStepBytes);
    };
  };
  if constexpr (kShape.kind == Kind::pixelwise || kShape.kind == Kind::handed) {
    constexpr int kSteps = kShape.slices + (kShape.kind == Kind::handed ? kHanded / kStepChannels : 0);
    const auto fetch = [&](int step, int i, uint32_t (&to)[4]) {
      if (step < kShape.slices) return load_matrices(to, rows[step][i] + stage.offsets[step]);
      for (int k = 0; k < 4; ++k) to[k] = handed.registers[step - kShape.slices][i][k];
    };
    Unit::template multiply<kSteps>(fragments, weights + part * kSteps * kStepBytes, fetch);
  } else if constexpr (kShape.slices == kChainAnySlices) {
#pragma unroll 1
    for (int slice = 0; slice < stage.slices; ++slice) {
      Unit::template multiply<kShape.taps>(
          fragments, weights + (part * stage.slices + slice) * kShape.taps * kStepBytes, window_from(slice));
    }
  } else {
    constexpr int kSteps = kShape.slices * kShape.taps;
    Unit::template multiply<kSteps>(fragments, weights + part * kSteps * kStepBytes,
                                    window_from(kShape.kind == Kind::grouped ? part : 0));
  }
}

/// The same for bytes. The upper lanes give ldmatrix the second half of a step, which repeats the first where none is
/// left.
template <class Unit, ChainShape kShape, int kColumns, int kFragments, int kSources, int kHanded>
ANYFER_INLINE void multiply_part(const ChainStage& stage, uint32_t weights,
                                 Sums<kColumns, int> (&fragments)[kFragments], int part,
                                 const uint32_t (&rows)[kSources][kFragments],
                                 const ChainFactors<kHanded, kFragments>& handed) {
  using Kind = ChainShape::Kind;
  constexpr int kLoadedHalves = kShape.slices * kShape.taps, kLoaded = (kLoadedHalves + 1) / 2;
  constexpr int kHandedHalves = kShape.kind == Kind::handed ? kHanded / kStepChannels : 0;
  constexpr int kSteps = kLoaded + (kHandedHalves + 1) / 2;
  const int is_upper = threadIdx.x % kWarpThreads / 16;
  const auto offset_of = [&](int half) {
    if (kShape.taps == 1) return stage.offsets[half];
    const int slice = kShape.kind == Kind::grouped ? part : half / kShape.taps;
    return stage.offsets[half % kShape.taps] + slice * (kShape.kind == Kind::first ? kColumnStepBytes : kVectorBytes);
  };
  const auto fetch = [&](int step, int i, uint32_t (&to)[4]) {
    if (step < kLoaded) {
      const int lower = 2 * step, upper = min(lower + 1, kLoadedHalves - 1);
      const uint32_t row = kShape.taps > 1 ? rows[0][i] : is_upper ? rows[upper][i] : rows[lower][i];
      return load_matrices(to, row + is_upper * (offset_of(upper) - offset_of(lower)) + offset_of(lower));
    }
    for (int k = 0; k < 4; ++k)
      to[k] = handed.registers[min(2 * (step - kLoaded) + k / 2, kHandedHalves - 1)][i][k % 2];
  };
  Unit::template multiply<kSteps>(fragments, weights + part * kSteps * kColumns * kColumnStepBytes, fetch);
}

}  // namespace anyfer::cuda
