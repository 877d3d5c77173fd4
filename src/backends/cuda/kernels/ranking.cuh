#pragma once

// How a block finds the largest of a lane of floats, by their rank keys.

#include "backends/cuda/kernels/elements.cuh"
#include "backends/cuda/params/indexing.hpp"
#include "core/rank_key.hpp"

namespace anyfer::cuda {

struct Lane {
  const LaneOperand& operand;
  int start;

  ANYFER_INLINE Lane(const LaneOperand& of, const Index& index) : operand(of), start(of.starts.offset(index)) {}
  ANYFER_INLINE Scalar operator[](int at) const { return load_scalar(operand.starts, start + at * operand.stride); }
  /// Of a lane of f32 or f16.
  ANYFER_INLINE uint64_t key(int at) const {
    return rank_key(load_float(operand.starts.data, operand.starts.dtype, start + at * operand.stride), at);
  }
  ANYFER_INLINE void set(int at, Scalar value) const {
    store_scalar(operand.starts, start + at * operand.stride, value);
  }
};

/// Has the first warp find the largest digit that `count` of the counted keys reach, and how many are beyond it.
template <int kKeys>
ANYFER_INLINE void find_digit(int count, RankingScratch<kKeys>& scratch) {
  constexpr int kOwnDigits = 256 / kWarpThreads;
  if (threadIdx.x >= kWarpThreads) return;
  const int top = 255 - kOwnDigits * threadIdx.x;
  int own = 0;
  for (int i = 0; i < kOwnDigits; ++i) own += scratch.counts[top - i];
  int reached = own;
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    const int above = __shfl_up_sync(kWholeWarp, reached, distance);
    if (threadIdx.x >= distance) reached += above;
  }
  for (int i = 0, beyond = reached - own; i < kOwnDigits; beyond += scratch.counts[top - i++]) {
    if (beyond < count && beyond + scratch.counts[top - i] >= count) scratch.digit = top - i, scratch.beyond = beyond;
  }
}

/// A bound that exactly `count` of the lane's keys reach, found a byte at a time from the top.
template <int kKeys>
ANYFER_INLINE uint64_t bound_for(const Lane& lane, int count, RankingScratch<kKeys>& scratch) {
  uint64_t bound = 0, known_bits = 0;
  for (int shift = 56; count > 0; shift -= 8) {
    const uint64_t byte = uint64_t{255} << shift;
    if (shift > 0 && shift < 32 && (lane.operand.length - 1) >> shift == 0) {  // No position reaches this byte.
      bound |= byte, known_bits |= byte;
      continue;
    }
    __syncthreads();
    for (int digit = threadIdx.x; digit < 256; digit += blockDim.x) scratch.counts[digit] = 0;
    __syncthreads();
#pragma unroll 4
    for (int64_t at = threadIdx.x; at < lane.operand.length; at += blockDim.x) {
      const uint64_t key = lane.key(at);
      if ((key & known_bits) == bound) atomicAdd(&scratch.counts[key >> shift & 255], 1);
    }
    __syncthreads();
    find_digit(count, scratch);
    __syncthreads();
    bound |= static_cast<uint64_t>(scratch.digit) << shift;
    known_bits |= byte;
    count -= scratch.beyond;
    if (count == scratch.counts[scratch.digit]) count = 0;
  }
  return bound;
}

ANYFER_INLINE int count_larger(const uint64_t* keys, int count, uint64_t key) {
  int larger = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) larger += keys[i] > key;
  return larger;
}

}  // namespace anyfer::cuda
