// Gather, scatter and top-k.

#include "backends/cuda/kernels/elements.cuh"
#include "backends/cuda/params/indexing.hpp"

namespace anyfer::cuda {
namespace {

struct Lane {
  const LaneOperand& operand;
  int start;

  ANYFER_INLINE Lane(const LaneOperand& of, const Index& index) : operand(of), start(of.starts.offset(index)) {}
  ANYFER_INLINE Scalar operator[](int at) const { return load_scalar(operand.starts, start + at * operand.stride); }
  ANYFER_INLINE void set(int at, Scalar value) const { store_scalar(operand.starts, start + at * operand.stride, value); }
};

/// Larger for what ranks first, and different for every position.
ANYFER_INLINE uint64_t rank_key(const Lane& lane, int at) {
  const float value = lane[at].f;
  const uint32_t bits = __float_as_uint(value == 0 ? 0 : value);
  const uint32_t rank = isnan(value) ? ~0U : bits >> 31 ? ~bits : bits | 1U << 31;
  return uint64_t{rank} << 32 | ~static_cast<uint32_t>(at);
}

/// A bound that exactly `count` of the lane's keys reach, found a byte at a time from the top.
ANYFER_INLINE uint64_t bound_for(const Lane& lane, int count, RankingScratch& scratch) {
  uint64_t bound = 0, known_bits = 0;
  for (int shift = 56; count > 0; shift -= 8) {
    __syncthreads();
    for (int digit = threadIdx.x; digit < 256; digit += blockDim.x) scratch.counts[digit] = 0;
    __syncthreads();
#pragma unroll 4
    for (int64_t at = threadIdx.x; at < lane.operand.length; at += blockDim.x) {
      const uint64_t key = rank_key(lane, at);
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

}  // namespace

ANYFER_KERNEL(kGatherThreads) gather(ANYFER_PARAMS Gathering params) {
  const Index index = params.loop.index(thread_number());
  wait_for_inputs();
  if (thread_number() >= params.loop.count) return;
  const int position = params.position(static_cast<const int64_t*>(params.indices.data)[params.indices.offset(index)]);
  store_bits(params.output, params.output.offset(index),
             load_bits(params.data, params.data.offset(index) + position * params.stride));
}

ANYFER_KERNEL(kWarpThreads) scatter(ANYFER_PARAMS Scattering params) {
  int lane = blockIdx.x;
  const int64_t length = params.output.length, first = params.segments.take(lane) * kScatterSegment;
  const int64_t end = min(first + kScatterSegment, length);
  const Index index = params.lanes.index(lane);
  const Lane output(params.output, index), data(params.data, index), indices(params.indices, index);
  const Lane updates(params.updates, index);
  const DType dtype = params.output.starts.dtype;
  wait_for_inputs();
  for (int64_t at = first + threadIdx.x; at < end; at += kWarpThreads) output.set(at, data[at]);
  for (int64_t at = threadIdx.x; at - threadIdx.x < params.indices.length; at += kWarpThreads) {
    int64_t target = at < params.indices.length ? indices[at].i : length;
    if (target < 0) target += length;
    // Updates may meet, so the threads that have one take turns.
    for (unsigned turns = __ballot_sync(kWholeWarp, target >= first && target < end); turns != 0; turns &= turns - 1) {
      __syncwarp();
      if (threadIdx.x + 1 == __ffs(turns)) output.set(target, evaluate({params.combine, dtype, dtype}, updates[at], output[target], {}));
    }
  }
}

ANYFER_KERNEL(1024) top_k(ANYFER_PARAMS Ranking params) {
  RankingScratch& scratch = *shared<RankingScratch>();
  const Index index = params.lanes.index(blockIdx.x);
  const Lane output(params.output, index), input(params.input, index);
  wait_for_inputs();
  uint64_t ceiling = 0;
  for (int done = 0, count = 0; done < params.output.length; done += count) {
    count = min(kTopKBatch, params.output.length - done);
    if (threadIdx.x == 0) scratch.found = 0;
    const uint64_t floor = bound_for(input, done + count, scratch);
#pragma unroll 4
    for (int64_t at = threadIdx.x; at < params.input.length; at += blockDim.x) {
      const uint64_t key = rank_key(input, at);
      if (key >= floor && (done == 0 || key < ceiling)) scratch.keys[atomicAdd(&scratch.found, 1)] = key;
    }
    __syncthreads();
    for (int own = threadIdx.x; own < count; own += blockDim.x) {
      const uint64_t key = scratch.keys[own];
      int place = done;
      for (int other = 0; other < count; ++other) place += scratch.keys[other] > key;
      output.set(place, {.i = ~static_cast<uint32_t>(key)});
    }
    ceiling = floor;
  }
}

}  // namespace anyfer::cuda
