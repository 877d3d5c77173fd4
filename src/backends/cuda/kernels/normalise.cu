// Layer normalisation in one sweep; params/lanes.hpp gives the terms. A thread has its scales and shifts in registers
// before the inputs are ready. Sums are taken about a row's first element, so that a large mean cancels no digits.

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/params/lanes.hpp"

namespace anyfer::cuda {
namespace {

/// Adds up the sums of a team's threads, and gives all of them the result.
template <int kRows>
ANYFER_INLINE void join_team(float2 (&sums)[kRows], int team, int team_threads) {
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    if (distance >= team_threads) return;
    for (float2& sum : sums) {
      sum.x += __shfl_xor_sync(kWholeWarp, sum.x, distance);
      sum.y += __shfl_xor_sync(kWholeWarp, sum.y, distance);
    }
  }
  if (team_threads == kWarpThreads) return;
  auto* of_warps = shared<float2[kRows]>();
  for (int row = 0; row < kRows; ++row) {
    if (threadIdx.x % kWarpThreads == 0) of_warps[threadIdx.x / kWarpThreads][row] = sums[row];
    sums[row] = {};
  }
  __syncthreads();
  const int warps = team_threads / kWarpThreads;
#pragma unroll 1
  for (int warp = team * warps; warp < (team + 1) * warps; ++warp) {
    for (int row = 0; row < kRows; ++row) sums[row].x += of_warps[warp][row].x, sums[row].y += of_warps[warp][row].y;
  }
}

template <int kRows>
ANYFER_INLINE void normalise_rows(const NormalisedRows& rows) {
  const Lanes& params = rows.lanes;
  int team = threadIdx.x;
  const int column = rows.team_threads.take(team) * kVectorHalves;
  const int block = rows.is_backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const bool has_column = column < params.length;
  const __half* from[kRows];
  __half* to[kRows];
  bool stores[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int wanted = (block * kRows + i) * rows.block_teams + team, row = min(wanted, params.lanes.count - 1);
    int input = row * params.input.strides[0], output = row * params.output.strides[0];
    if (params.lanes.rank > 1) {
      const Index index = params.lanes.index(row);
      input = params.input.offset(index), output = params.output.offset(index);
    }
    from[i] = static_cast<const __half*>(params.input.data) + input;
    to[i] = static_cast<__half*>(params.output.data) + (output + column);
    stores[i] = has_column && row == wanted;
  }
  float scales[kVectorHalves], shifts[kVectorHalves];
  load_constants(scales, params.scale + (has_column ? column : 0));
  load_constants(shifts, params.shift + (has_column ? column : 0));
  for (int k = 0; k < kVectorHalves; ++k) asm volatile("" : "+f"(scales[k]), "+f"(shifts[k]));
  const float share = 1.0F / params.length;

  wait_for_inputs();
  Vector vectors[kRows];
  Halves<2> firsts[kRows];
  for (int i = 0; i < kRows; ++i) {
    vectors[i] = Vector::load_if(has_column, from[i] + column);
    firsts[i] = Halves<2>::load_if(has_column, from[i]);
  }
  float values[kRows][kVectorHalves];
  float2 sums[kRows] = {};  // Of the values, and of their squares.
  for (int i = 0; i < kRows; ++i) {
    for (int k = 0; k < kVectorHalves; ++k) {
      const float value = values[i][k] = vectors[i][k] - firsts[i][0];
      sums[i] = {sums[i].x + value, fmaf(value, value, sums[i].y)};
    }
  }
  join_team(sums, team, rows.team_threads.value);
  for (int i = 0; i < kRows; ++i) {
    const float mean = sums[i].x * share, variance = sums[i].y * share - mean * mean;
    const float factor = rsqrtf((variance < 0 ? 0 : variance) + params.epsilon), start = -mean * factor;
    for (int k = 0; k < kVectorHalves; ++k)
      values[i][k] = fmaf(fmaf(values[i][k], factor, start), scales[k], shifts[k]);
  }
  if (params.activation.kind != Activation::Kind::none) {
    with_quick_activation(params.activation, [&](auto activate) {
#pragma unroll
      for (int i = 0; i < kRows * kVectorHalves; ++i) {
        float& value = values[i / kVectorHalves][i % kVectorHalves];
        value = activate(value);
      }
    });
  }
  InfinityWatch watch;
  for (int i = 0; i < kRows; ++i) {
    const Vector result = Vector::of(values[i]);
    result.store_if(stores[i], to[i]);
    watch.see(result);
  }
  watch.report(params.output.overflow, has_column);
}

}  // namespace

ANYFER_KERNEL(kMaxRowThreads) normalise_rows_1(ANYFER_PARAMS NormalisedRows params) { normalise_rows<1>(params); }
ANYFER_KERNEL(kMaxRowThreads) normalise_rows_4(ANYFER_PARAMS NormalisedRows params) {
  normalise_rows<kMaxRowsAtOnce>(params);
}

}  // namespace anyfer::cuda
