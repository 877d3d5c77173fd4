// BackToBack says how. No warp is set aside to copy: the first thread refills the ring between its own products.

#include "backends/cuda/kernels/fragment.cuh"
#include "backends/cuda/kernels/hopper.cuh"
#include "backends/cuda/params/back_to_back.hpp"

namespace anyfer::cuda {

// NOLINTBEGIN(misc-use-internal-linkage): nvcc would then warn of the overloads for bytes, which go unused.
ANYFER_DEFINE_REGISTER_PRODUCT(64)
ANYFER_DEFINE_REGISTER_PRODUCT(96)
ANYFER_DEFINE_REGISTER_PRODUCT(128)
ANYFER_DEFINE_REGISTER_PRODUCT(192)
ANYFER_DEFINE_REGISTER_PRODUCT(256)
// NOLINTEND(misc-use-internal-linkage)

namespace {

constexpr int kChunk = BackToBack::kChunk;

/// A place in the ring. A stage is `full` when its copies have landed, and `empty` when every warp has multiplied it.
template <int kInputs, int kOutputs>
struct Stage {
  static constexpr int kBytes = BackToBack::stage_bytes(kInputs, kOutputs);
  static constexpr int kFirstBytes = BackToBack::weight_bytes(kInputs);
  static constexpr int kSecondBytes = BackToBack::weight_bytes(kOutputs);
  uint32_t memory;
  int number = 0, parity = 0;

  ANYFER_INLINE Barrier full() const { return {memory + 2 * number * Barrier::kBytes}; }
  ANYFER_INLINE Barrier empty() const { return {full().address + Barrier::kBytes}; }
  ANYFER_INLINE int at() const { return BackToBack::kStagesAt + number * kBytes; }
  ANYFER_INLINE Descriptor first_weights() const { return Descriptor::blocked(memory + at()); }
  ANYFER_INLINE Descriptor second_weights() const { return first_weights().plus_bytes(kFirstBytes); }

  ANYFER_INLINE void fill(const BackToBack& params, int chunk) const {
    const uint32_t to = memory + at();
    full().arrive_expecting(kBytes);
    copy_bytes(to, static_cast<const char*>(params.first_weights) + chunk * kFirstBytes, kFirstBytes, full());
    copy_bytes(to + kFirstBytes, static_cast<const char*>(params.second_weights) + chunk * kSecondBytes, kSecondBytes,
               full());
  }

  /// A ring that is filled once stays in its first phase.
  ANYFER_INLINE void advance(const BackToBack& params) {
    if (++number == params.stages) number = 0, parity ^= int{params.streams()};
  }
};

/// A warp's view of the ring. The first warp also fills it.
template <int kInputs, int kOutputs>
class WeightRing {
 public:
  using Place = Stage<kInputs, kOutputs>;

  /// For all threads of the block, which then meet at a barrier.
  ANYFER_INLINE WeightRing(const BackToBack& params, int warp)
      : params_(params),
        fills_(warp == 0),
        next_{__shfl_sync(kWholeWarp, shared_address(), 0)},
        refilled_(next_),
        refilled_chunk_(params.stages),
        refills_(params.tiles_from(blockIdx.x) * params.chunks - params.stages),
        lag_(params.lag()) {
    if (fills_ && elect_one()) {
#pragma unroll 1
      for (Place stage = next_; stage.number < params.stages; ++stage.number) {
        stage.full().initialise(1);
        stage.empty().initialise(blockDim.x / kWarpThreads);
      }
      publish_shared_memory();
#pragma unroll 1
      for (Place stage = next_; stage.number < params.stages; ++stage.number) stage.fill(params, stage.number);
    }
    __syncthreads();
  }

  ANYFER_INLINE Place take() {
    const Place stage = next_;
    stage.full().wait(stage.parity);
    next_.advance(params_);
    return stage;
  }

  ANYFER_INLINE void release(const Place& stage) {
    if (!params_.streams()) return;
    if (threadIdx.x % kWarpThreads == 0) stage.empty().arrive();
    if (!fills_ || --lag_ >= 0 || --refills_ < 0) return;
    refilled_.empty().wait(refilled_.parity);
    if (elect_one()) refilled_.fill(params_, refilled_chunk_);
    refilled_.advance(params_);
    if (++refilled_chunk_ == params_.chunks) refilled_chunk_ = 0;
  }

 private:
  const BackToBack& params_;
  bool fills_;
  Place next_, refilled_;
  int refilled_chunk_, refills_, lag_;
};

/// One of the thread's two pixels among a warp's 16.
ANYFER_INLINE Pixel own_pixel(int warp_pixel, int half) {
  return {0, 0, warp_pixel + 8 * half + static_cast<int>(threadIdx.x % kWarpThreads / 4)};
}

/// Both, with their channels from `first` to `end`.
struct Rows {
  TileRow halves[2];

  ANYFER_INLINE Rows(const Epilogue& epilogue, int warp_pixel, int first, int end) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Pixel at = own_pixel(warp_pixel, half);
      halves[half].output = epilogue.output.offset(at) + first;
      halves[half].residual = epilogue.residual.offset(at) + first;
      halves[half].channels = at.x < epilogue.output.size.x ? end - first : 0;
    }
  }
};

struct Chunk {
  int warp_pixel, number;
};

ANYFER_INLINE void prefetch_chunk(const Image& image, Chunk chunk, int channels) {
  const int lane = threadIdx.x % kWarpThreads, channel = chunk.number * kChunk + lane % 2 * (kChunk / 2);
  const Pixel at{0, 0, chunk.warp_pixel + lane / 2};
  if (at.x < image.size.x && channel < channels)
    prefetch(static_cast<const __half*>(image.data) + image.offset(at) + channel);
}

template <int kInputs>
ANYFER_INLINE void load_inputs(Vector (&runs)[kInputs / 32][2], const BackToBack& params, int warp_pixel) {
  Sums<kInputs>::for_each_run([&]<int kPiece, int>(int channel, int half) {
    const Pixel at = own_pixel(warp_pixel, half);
    runs[kPiece][half] =
        Vector::load_if(at.x < params.pixels() && channel < params.inputs,
                        static_cast<const __half*>(params.input.data) + params.input.offset(at) + channel);
  });
}

/// A thread's runs of channels, as it loads or stores them, are its share of the left factors.
template <int kPieces, int kSums>
ANYFER_INLINE void start_products(float (&sums)[kSums], const Vector (&runs)[kPieces][2], Descriptor filters) {
  pin(sums);
  begin_products();
#pragma unroll
  for (int step = 0; step < 2 * kPieces; ++step, filters = filters.plus_bytes(2 * kSums * kColumnStepBytes)) {
    const auto& [top, bottom] = runs[step / 2];
    const int pair = step % 2 * 2;
    const uint32_t factors[] = {top.pairs[pair], bottom.pairs[pair], top.pairs[pair + 1], bottom.pairs[pair + 1]};
    start_product(sums, factors, filters);
  }
  commit_products();
}

template <int kPieces>
ANYFER_INLINE void store(const Vector (&results)[kPieces][2], const Image& output, const Rows& rows,
                         InfinityWatch& watch) {
  Sums<32 * kPieces>::for_each_run([&]<int kPiece, int>(int channel, int half) {
    const TileRow& row = rows.halves[half];
    results[kPiece][half].store_if(output.data && channel < row.channels,
                                   static_cast<__half*>(output.data) + row.output + channel);
    if (row.channels > 0) watch.see(results[kPiece][half]);
  });
}

template <int kInputs, int kOutputs>
ANYFER_INLINE void multiply_twice(const BackToBack& params) {
  const int warp = warp_number();
  auto* bias = shared<float>(params.bias_at);
#pragma unroll 1
  for (int i = threadIdx.x; i < params.chunks * kChunk; i += blockDim.x) bias[i] = __ldg(params.first.bias + i);
  WeightRing<kInputs, kOutputs> ring(params, warp);
  const Epilogue &first = params.first, &second = params.second;
  int pixel = params.first_pixel(blockIdx.x) + 16 * warp;
  Vector inputs[kInputs / 32][2];
  Fragment<kChunk, true> hidden;
  InfinityWatch watch;
  wait_for_inputs();
  load_inputs<kInputs>(inputs, params, pixel);
  if (first.residual_kind != Residual::none) hidden.fetch_residual(first, Rows(first, pixel, 0, params.hidden).halves);

#pragma unroll 1
  for (int tile = blockIdx.x; tile < params.tiles; tile += params.blocks) {
    const int next_pixel = params.first_pixel(tile + params.blocks) + 16 * warp;
    Fragment<kOutputs, false> whole;
    whole.start_at(second.bias);
    auto stage = ring.take();
    hidden.start_at_shared(bias);
    start_products(hidden.sums, inputs, stage.first_weights());
    wait_for_products<0>();
    Vector factors[kChunk / 32][2];
#pragma unroll 1
    for (int chunk = 0;; ++chunk) {
      // The chunk so many later, which may be in the next tile.
      const auto later = [&](int distance) {
        const bool is_here = chunk + distance < params.chunks;
        return Chunk{is_here ? pixel : next_pixel, chunk + distance - (is_here ? 0 : params.chunks)};
      };
      pin(hidden.sums);
      const Rows rows(first, pixel, chunk * kChunk, params.hidden);
      hidden.round(factors, first, rows.halves);
      if (first.residual_kind != Residual::none)
        hidden.fetch_residual(first, Rows(first, later(1).warp_pixel, later(1).number * kChunk, params.hidden).halves);
      store(factors, first.output, rows, watch);
      if (chunk + 1 == params.chunks) break;

      const auto next = ring.take();
      hidden.start_at_shared(bias + (chunk + 1) * kChunk);
      pin(hidden.sums);
      start_products(whole.sums, factors, stage.second_weights());
      start_products(hidden.sums, inputs, next.first_weights());
      // Too few warps wait for memory at a time to keep it busy, so the L2 cache is filled ahead of them. The
      // narrow images take their turns among the last chunks, so that each is fetched just before it is needed.
      const int left = params.chunks - 2 - chunk;
      prefetch_chunk(params.input, {next_pixel, left}, params.inputs);
      if (second.residual_kind != Residual::none) prefetch_chunk(second.residual, {pixel, left}, params.outputs);
      if (first.residual_kind != Residual::none) {
        prefetch_chunk(first.residual, later(2), params.hidden);
        if (left == 0) prefetch_chunk(first.residual, later(3), params.hidden);
      }
      wait_for_products<0>();
      pin(whole.sums);
      ring.release(stage);
      stage = next;
    }
    start_products(whole.sums, factors, stage.second_weights());
    wait_for_products<0>();
    pin(whole.sums);
    ring.release(stage);

    Vector results[kOutputs / 32][2];
    const Rows rows(second, pixel, 0, params.outputs);
    // The widest sums leave no registers for the next inputs until they are rounded.
    if constexpr (kOutputs <= 128) load_inputs<kInputs>(inputs, params, next_pixel);
    whole.round(results, second, rows.halves);
    if constexpr (kOutputs > 128) load_inputs<kInputs>(inputs, params, next_pixel);
    store(results, second.output, rows, watch);
    pixel = next_pixel;
  }
  watch.report(second.output.overflow);
}

}  // namespace

#define ANYFER_DEFINE(inputs, outputs, registers)                          \
  extern "C" __global__ void __maxnreg__(registers)                        \
      back_to_back_##inputs##_##outputs(ANYFER_PARAMS BackToBack params) { \
    multiply_twice<inputs, outputs>(params);                               \
  }
ANYFER_BACK_TO_BACKS(ANYFER_DEFINE)

}  // namespace anyfer::cuda
