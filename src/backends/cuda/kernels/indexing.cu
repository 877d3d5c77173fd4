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
      const uint64_t key = rank_key(input[at].f, at);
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

}  // namespace anyfer::cuda
