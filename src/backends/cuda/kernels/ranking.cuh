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
  ANYFER_INLINE void set(int at, Scalar value) const {
    store_scalar(operand.starts, start + at * operand.stride, value);
  }
};

/// A bound that exactly `count` of the lane's keys reach, found a byte at a time from the top.
template <int kKeys>
ANYFER_INLINE uint64_t bound_for(const Lane& lane, int count, RankingScratch<kKeys>& scratch) {
  uint64_t bound = 0, known_bits = 0;
  for (int shift = 56; count > 0; shift -= 8) {
    __syncthreads();
    for (int digit = threadIdx.x; digit < 256; digit += blockDim.x) scratch.counts[digit] = 0;
    __syncthreads();
#pragma unroll 4
    for (int64_t at = threadIdx.x; at < lane.operand.length; at += blockDim.x) {
      const uint64_t key = rank_key(lane[at].f, at);
      if ((key & known_bits) == bound) atomicAdd(&scratch.counts[key >> shift & 255], 1);
    }
    __syncthreads();
    for (int digit = threadIdx.x; digit < 256; digit += blockDim.x) {
      int beyond = 0;
      for (int larger = digit + 1; larger < 256; ++larger) beyond += scratch.counts[larger];
      if (beyond < count && beyond + scratch.counts[digit] >= count) scratch.digit = digit, scratch.beyond = beyond;
    }
    __syncthreads();
    bound |= static_cast<uint64_t>(scratch.digit) << shift;
    known_bits |= uint64_t{255} << shift;
    count -= scratch.beyond;
    if (count == scratch.counts[scratch.digit]) count = 0;
  }
  return bound;
}

ANYFER_INLINE int count_larger(const uint64_t* keys, int count, uint64_t key) {
  int larger = 0;
  for (int i = 0; i < count; ++i) larger += keys[i] > key;
  return larger;
}

}  // namespace anyfer::cuda
