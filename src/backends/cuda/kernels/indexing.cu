// Gather, scatter and top-k.

#include "backends/cuda/kernels/ranking.cuh"

namespace anyfer::cuda {

ANYFER_KERNEL(kGatherThreads) gather(ANYFER_PARAMS Gathering params) {
  const Index index = params.loop.index(thread_number());
  wait_for_inputs();
  if (thread_number() >= params.loop.count) return;
  const int position = params.position(static_cast<const int64_t*>(params.indices.data)[params.indices.offset(index)]);
  store_bits(params.output, params.output.offset(index),
             load_bits(params.data, params.data.offset(index) + position * params.stride));
}

ANYFER_KERNEL(kGatherThreads) gather_vectors(ANYFER_PARAMS Gathering params) {
  const Index index = params.loop.index(thread_number());
  const int64_t* position = static_cast<const int64_t*>(params.indices.data) + params.indices.offset(index);
  const uint4* from = static_cast<const uint4*>(params.data.data) + params.data.offset(index);
  uint4* to = static_cast<uint4*>(params.output.data) + params.output.offset(index);
  wait_for_inputs();
  if (thread_number() < params.loop.count) *to = from[params.position(*position) * params.stride];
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
      if (threadIdx.x + 1 == __ffs(turns))
        output.set(target, evaluate({params.combine, dtype, dtype}, updates[at], output[target], {}));
    }
  }
}

ANYFER_KERNEL(1024) top_k(ANYFER_PARAMS Ranking params) {
  auto& scratch = *shared<RankingScratch<kTopKBatch>>();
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
      const uint64_t key = input.key(at);
      if (key >= floor && (done == 0 || key < ceiling)) scratch.keys[atomicAdd(&scratch.found, 1)] = key;
    }
    __syncthreads();
    for (int own = threadIdx.x; own < count; own += blockDim.x) {
      const uint64_t key = scratch.keys[own];
      output.set(done + count_larger(scratch.keys, count, key), {.i = position_in_key(key)});
    }
    ceiling = floor;
  }
}

/// For short lanes. A thread takes an element, and counts those that rank before it.
ANYFER_KERNEL(kGatherThreads) top_k_short(ANYFER_PARAMS Ranking params) {
  const int lane = thread_number() / params.input.length, own = thread_number() % params.input.length;
  const Index index = params.lanes.index(lane);
  const Lane output(params.output, index), input(params.input, index);
  wait_for_inputs();
  if (lane >= params.lanes.count) return;
  const uint64_t key = input.key(own);
  int rank = 0;
#pragma unroll 8
  for (int at = 0; at < params.input.length; ++at) rank += input.key(at) > key;
  if (rank < params.output.length) output.set(rank, {.i = own});
}

/// For a few long lanes. Each of a lane's blocks finds the same candidates, which include the largest, and then ranks
/// its share of them.
ANYFER_KERNEL(kSharedRankingThreads) top_k_shared(ANYFER_PARAMS Ranking params) {
  auto& scratch = *shared<RankingScratch<kTopKBatch>>();
  int lane = blockIdx.x;
  const int share = params.lane_blocks.take(lane), count = params.output.length;
  const int warp = threadIdx.x / kWarpThreads, in_warp = threadIdx.x % kWarpThreads;
  const Index index = params.lanes.index(lane);
  const Lane output(params.output, index), input(params.input, index);
  const auto for_each_key = [&](const auto& visit) {
    constexpr int kAtOnce = 4;  // Their loads are in flight together.
#pragma unroll 1
    for (int64_t first = threadIdx.x; first < params.input.length; first += kAtOnce * kSharedRankingThreads) {
      uint64_t keys[kAtOnce];
      const auto place = [&](int i) { return first + i * kSharedRankingThreads; };
      for (int i = 0; i < kAtOnce; ++i) keys[i] = input.key(place(i) < params.input.length ? place(i) : first);
      for (int i = 0; i < kAtOnce; ++i) {
        if (place(i) < params.input.length) visit(keys[i]);
      }
    }
  };
  const auto collect = [&](uint64_t floor) {
    __syncthreads();
    if (threadIdx.x == 0) scratch.found = 0;
    __syncthreads();
    for_each_key([&](uint64_t key) {
      if (key < floor) return;
      if (const int place = atomicAdd(&scratch.found, 1); place < kTopKBatch) scratch.keys[place] = key;
    });
    __syncthreads();
  };
  wait_for_inputs();

  // Of the largest keys of 32 threads that are far apart, each warp finds one that `quota` reach. So at least `count`
  // reach the least of those. A thread without keys has 0, which is below them all.
  uint64_t largest = 0;
  for_each_key([&](uint64_t key) { largest = key > largest ? key : largest; });
  constexpr int kPitch = kWarpThreads + 1;
  uint64_t *const maxima = scratch.keys, *const floors = maxima + kWarpThreads * kPitch;
  maxima[in_warp * kPitch + warp] = largest;
  if (in_warp == 0) floors[warp] = 0;
  __syncthreads();
  const int quota = (count + kWarpThreads - 1) / kWarpThreads;
  largest = maxima[warp * kPitch + in_warp];
  if (count_larger(maxima + warp * kPitch, kWarpThreads, largest) == quota - 1) floors[warp] = largest;
  __syncthreads();
  uint64_t floor = floors[in_warp];
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    const uint64_t other = __shfl_xor_sync(kWholeWarp, floor, distance);
    floor = other < floor ? other : floor;
  }
  collect(floor);
  if (scratch.found > kTopKBatch) collect(bound_for(input, count, scratch));

  const int found = scratch.found;
  for (int first = 0; first < found; first += kSharedRankingThreads) {
    const int own = first + in_warp * kWarpThreads + warp;
    int position = own < found ? position_in_key(scratch.keys[own]) : 0;
    const bool is_in_share = params.lane_blocks.take(position) == share;
    // The whole warp counts for each of its threads' candidates in turn.
    for (unsigned turns = __ballot_sync(kWholeWarp, own < found && is_in_share); turns != 0; turns &= turns - 1) {
      const uint64_t key = scratch.keys[first + (__ffs(turns) - 1) * kWarpThreads + warp];
      int rank = 0;
#pragma unroll 4
      for (int other = in_warp; other < found; other += kWarpThreads) rank += scratch.keys[other] > key;
      for (int distance = 1; distance < kWarpThreads; distance *= 2)
        rank += __shfl_xor_sync(kWholeWarp, rank, distance);
      if (in_warp == 0 && rank < count) output.set(rank, {.i = position_in_key(key)});
    }
  }
}

}  // namespace anyfer::cuda
