#pragma once

// Convolution of f16 or bytes on Hopper; conv_tiling.hpp gives the terms. One thread of the last warp has the copy
// engine fill the ring, which also does the padding and the strides. Each warpgroup before it multiplies 64 pixels of
// the tile straight from shared memory. A patch with a halo belongs to a tile 8 pixels wide, so that a tap only moves
// the matrix's start.

#include "backends/cuda/kernels/byte_fragment.cuh"
#include "backends/cuda/kernels/hopper.cuh"

namespace anyfer::cuda::wgmma {

ANYFER_WGMMA_CONVS(ANYFER_DEFINE_PRODUCT)
ANYFER_WGMMA_CHAINS(ANYFER_DEFINE_REGISTER_PRODUCT)

/// A place in the ring. A stage is `full` when its copies have landed, and `empty` when every warp has multiplied it.
/// Addresses are in shared memory.
class Stage {
 public:
  ANYFER_INLINE Stage(const WgmmaConv& params, uint32_t memory, int number = 0)
      : params_(params), memory_(memory), number_(number) {}

  ANYFER_INLINE Barrier full() const { return barrier(1 + 2 * number_); }
  ANYFER_INLINE Barrier empty() const { return barrier(2 + 2 * number_); }
  ANYFER_INLINE Barrier resident_weights() const { return barrier(0); }
  ANYFER_INLINE uint32_t tail_weights() const { return memory_ + params_.tail.weights_at; }
  ANYFER_INLINE int lap_parity() const { return parity_; }
  ANYFER_INLINE uint32_t patch() const {
    return memory_ + params_.ring.patches_at + number_ * params_.ring.patch_bytes;
  }
  /// Resident weights take no room in a stage, so for them this is their start.
  ANYFER_INLINE uint32_t weights() const {
    return memory_ + params_.ring.weights_at + number_ * params_.ring.weight_bytes;
  }

  ANYFER_INLINE void advance() {
    if (++number_ == params_.ring.stages) number_ = 0, parity_ ^= 1;
  }

 private:
  ANYFER_INLINE Barrier barrier(int index) const { return {memory_ + params_.barriers_at + index * Barrier::kBytes}; }

  const WgmmaConv& params_;
  uint32_t memory_;
  int number_, parity_ = 0;
};

/// Makes the stages' copies, one thread's work.
template <class Element, int kColumns, int kTaps, class Params>
class Producer {
 public:
  ANYFER_INLINE Producer(const Params& params, int column_tile)
      : params_(params),
        tiling_(params.conv.tiling),
        weights_(static_cast<const char*>(params.conv.weights) + int64_t{column_tile} * tiling_.steps * kStepBytes),
        first_input_(params.conv.first_input(column_tile)) {}

  /// Opens the ring's first lap, which needs no inputs yet.
  template <bool kHasTail>
  ANYFER_INLINE void start(Stage stage, int tiles) const {
    if constexpr (kJoins) prefetch_map(params_.joined_map);
    const int resident_bytes = params_.ring.has_resident_weights ? tiling_.steps * kStepBytes : 0;
    if (kHasTail || resident_bytes > 0)
      stage.resident_weights().arrive_expecting(resident_bytes + (kHasTail ? params_.tail.bytes : 0));
    if (resident_bytes > 0) copy_bytes(stage.weights(), weights_, resident_bytes, stage.resident_weights());
    if (kHasTail) copy_bytes(stage.tail_weights(), params_.tail.weights, params_.tail.bytes, stage.resident_weights());
    Iteration iteration;
#pragma unroll 1
    for (int i = 0; i < first_lap(tiles); ++i, stage.advance(), iteration.advance(tiling_)) open(stage, iteration);
  }

  ANYFER_INLINE void run(Stage stage, int tiles) const {
    const TileEntry* entry = shared<TileEntry>(params_.conv.tiles_at);
    Pixel corner = entry->first_tap;
    Iteration iteration;
    int opened = first_lap(tiles);
    wait_for_inputs();
#pragma unroll 1
    while (true) {
      Pixel at = corner + iteration.tap;
      uint32_t to = stage.patch();
      copy_patch(to, at, iteration.first_slice, stage.full());
#pragma unroll 1
      for (int phase = 1; kTaps > 1 && phase < tiling_.phases; ++phase) {
        to += params_.phase_bytes, ++at.x;
        copy_patch(to, at, iteration.first_slice, stage.full());
      }
      stage.advance();
      if (!iteration.advance(tiling_)) {
        if (--tiles == 0) return;
        corner = (++entry)->first_tap;
      }
      if (--opened > 0) continue;
      stage.empty().wait(stage.lap_parity() ^ 1);
      open(stage, iteration);
    }
  }

 private:
  static constexpr bool kJoins = std::is_same_v<Params, JoinedWgmmaConv>;
  static constexpr int kStepBytes = kColumns * kColumnStepBytes, kSliceChannels = kColumnStepBytes / sizeof(Element);

  ANYFER_INLINE int first_lap(int tiles) const { return min(params_.ring.stages, tiles * tiling_.iterations); }

  ANYFER_INLINE void copy_patch(uint32_t to, Pixel corner, int slice, Barrier done) const {
    if constexpr (kJoins) {
      if (const WgmmaJoin& join = params_.join; join.has(slice)) {
        return copy_repeating_box(to, params_.joined_map, join.place_of(corner),
                                  (slice - join.first_slice) * kSliceChannels, done);
      }
    }
    copy_box(to, params_.input_map, corner, first_input_ + slice * kSliceChannels, done);
  }

  /// Announces the stage's bytes, and fetches its weights.
  ANYFER_INLINE void open(const Stage& stage, const Iteration& iteration) const {
    if (params_.ring.has_resident_weights) return stage.full().arrive_expecting(params_.copied_bytes);
    const int bytes = iteration.slices(tiling_) * kTaps * kStepBytes;
    stage.full().arrive_expecting(params_.copied_bytes + bytes);
    copy_bytes(stage.weights(), weights_ + int64_t{iteration.first_step} * kStepBytes, bytes, stage.full());
  }

  const Params& params_;
  const ConvTiling& tiling_;
  const char* weights_;
  int first_input_;
};

/// Starts the products of kSlices slices, and moves both descriptors past them.
template <int kSlices, int kTaps, class Sum, int kSums>
ANYFER_INLINE void multiply_slices(const WgmmaConv& params, Sum (&sums)[kSums], Descriptor& pixels,
                                   Descriptor& filters) {
  begin_products();
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice, pixels = pixels.plus_bytes(kColumnStepBytes)) {
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap, filters = filters.plus_bytes(2 * kSums * kColumnStepBytes)) {
      start_product(sums, tap == 0 ? pixels : pixels.plus_vectors(params.tap_vectors[tap]), filters);
    }
  }
}

/// It reads no sum until it has called `await_sums`.
template <bool kEnds, class AnyFragment, class Await>
ANYFER_INLINE void finish(const TiledConv& conv, AnyFragment& fragment, const Columns& columns, int turn, int first_row,
                          const Await& await_sums) {
  if constexpr (kEnds) {
    await_sums();
    fragment.end(conv, columns, turn, first_row);
  } else {
    fragment.finish_vectors(conv, columns, turn, first_row, await_sums);
  }
}

/// Multiplies a tile's finished sums by the tail's weights, a column tile at a time.
template <class Element, int kColumns, bool kEnds, class AnyFragment>
ANYFER_INLINE void finish_with_tail(const WgmmaConv& params, AnyFragment& fragment, Descriptor filters, int turn,
                                    int first_row) {
  constexpr int kSteps = (kColumns * sizeof(Element) + kColumnStepBytes - 1) / kColumnStepBytes;
  const TiledConv& conv = params.conv;
  Columns columns{0, conv.outputs, conv.epilogue.bias, kColumns, false};
  uint32_t factors[kSteps][4];
  if constexpr (kIsByte<Element>) {
    fragment.pack_as_factors(factors, conv, params.tail.first_form);
  } else {
    fragment.pack_as_factors(factors, params.tail.first_activation, conv, columns, turn, first_row);
  }
#pragma unroll 1
  for (; columns.count > 0; columns = {columns.first + kColumns, columns.count - kColumns, columns.bias + kColumns,
                                       columns.in_table + kColumns, false}) {
    fragment.begin(conv, columns, turn, first_row);
    pin(fragment.sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < kSteps; ++step, filters = filters.plus_bytes(kColumns * kColumnStepBytes))
      start_product(fragment.sums, factors[step], filters);
    commit_products();
    finish<kEnds>(conv, fragment, columns, turn, first_row, [&] {
      wait_for_products<0>();
      pin(fragment.sums);
    });
  }
}

/// Where a block may also do the work of a neighbouring step: see conv_wgmma_neighbours.cu.
struct NoNeighbour {
  static constexpr bool kMultiplies = false;  ///< Whether it has a multiply(), which makes each stage's products.

  /// For all threads, before the inputs are there. A barrier follows.
  ANYFER_INLINE void set_up(int /*column_tile*/) const {}
  ANYFER_INLINE void begin(auto& /*fragment*/, const Columns&, int /*turn*/, int /*first_row*/) {}
  /// Meets each stage of a tile, once its products have started.
  ANYFER_INLINE void see(uint32_t /*patch*/) {}
  /// Meets the whole sums, before the epilogue.
  ANYFER_INLINE void finish(auto& /*fragment*/, const Columns&) {}
};

template <class Element, int kColumns, int kTaps, bool kHasTail, bool kEnds, bool kHolds, class Neighbour>
ANYFER_INLINE void consume(const WgmmaConv& params, Stage stage, int column_tile, int tiles, int warp,
                           Neighbour neighbour) {
  const TiledConv& conv = params.conv;
  const ConvTiling& tiling = conv.tiling;
  int group = column_tile;
  const int in_group = conv.group_column_tiles.take(group) * kColumns, group_bytes = params.group_bytes[warp / 4];
  const Columns columns{group * conv.outputs + in_group, conv.outputs - in_group,
                        conv.epilogue.bias + column_tile * kColumns};
  const bool releases = threadIdx.x % kWarpThreads == 0;

  if (kHasTail || params.ring.has_resident_weights) stage.resident_weights().wait(0);
  const bool is_staggered = wgmma_may_stagger(kColumns, kTaps) && !kHasTail && params.is_staggered;
  wait_for_inputs();
  if (is_staggered && warp >= 4) asm volatile("bar.sync 1, 256;" ::: "memory");
#pragma unroll 1
  for (int turn = 0; turn < tiles; ++turn) {
    // Narrow chains wait for memory. Wider layers are bound by the L2 cache, which a prefetch only loads further.
    if (kHasTail && kColumns <= 64) prefetch_residual(conv, columns, conv.outputs, turn, warp * 16);
    FragmentOf<Element, kColumns, kHolds> fragment;
    if constexpr (!kHasTail) {
      fragment.begin(conv, columns, turn, warp * 16);
    } else if constexpr (kIsByte<Element>) {
      fragment.start(conv, params.tail.first_bias, kColumns, turn, warp * 16);
    } else {
      fragment.start_at(params.tail.first_bias);
    }
    neighbour.begin(fragment, columns, turn, warp * 16);
    pin(fragment.sums);

    Descriptor filters = Descriptor::blocked(stage.weights());
    Barrier previous{};
    int left = tiling.slices;  // In this pass.
    int iteration = 0;
#pragma unroll 1
    do {
      Descriptor pixels = Descriptor::swizzled(stage.patch() + group_bytes, params.patch_layout);
      if (!params.ring.has_resident_weights) filters = Descriptor::blocked(stage.weights());
      int slices = min(left, tiling.chunk_slices);
      left = left == slices ? tiling.slices : left - slices;
      stage.full().wait(stage.lap_parity());
      if constexpr (Neighbour::kMultiplies) {
        neighbour.multiply(fragment, stage.patch(), slices, filters);
      } else if (kTaps == 1 && slices == 4) {
        multiply_slices<4, kTaps>(params, fragment.sums, pixels, filters);
        commit_products();
      } else {
#pragma unroll 1
        for (; slices > 1; --slices) multiply_slices<1, kTaps>(params, fragment.sums, pixels, filters);
        multiply_slices<1, kTaps>(params, fragment.sums, pixels, filters);
        commit_products();
      }
      wait_for_products<1>();
      if (iteration > 0 && releases) previous.arrive();
      neighbour.see(stage.patch());
      previous = stage.empty();
      stage.advance();
    } while (++iteration < tiling.iterations);
    const auto await_sums = [&] {
      wait_for_products<0>();
      pin(fragment.sums);
      if (releases) previous.arrive();
      if (is_staggered && turn == 0 && warp < 4) asm volatile("bar.arrive 1, 256;" ::: "memory");
      neighbour.finish(fragment, columns);
    };
    if constexpr (kHasTail) {
      await_sums();
      finish_with_tail<Element, kColumns, kEnds>(params, fragment, Descriptor::blocked(stage.tail_weights()), turn,
                                                 warp * 16);
    } else {
      finish<kEnds>(conv, fragment, columns, turn, warp * 16, await_sums);
    }
  }
}

template <class Element, int kColumns, int kTaps, bool kHasTail, bool kEnds,
          bool kHolds = wgmma_holds_residual(kColumns, sizeof(Element)), class Params, class Neighbour = NoNeighbour>
ANYFER_INLINE void convolve(const Params& params, const Neighbour& neighbour = {}) {
  const int warp = warp_number();
  const uint32_t memory = __shfl_sync(kWholeWarp, shared_address(), 0);  // Or it is worked out anew at every use.
  const int consumer_warps = blockDim.x / kWarpThreads - 1;
  int first_tile = blockIdx.x;
  const int column_tile = params.conv.column_tiles.take(first_tile), tiles = params.conv.tiles_from(first_tile);
  const Stage first(params, memory);
  const Producer<Element, kColumns, kTaps, Params> producer(params, column_tile);
  if (warp == consumer_warps && elect_one()) {
    prefetch_map(params.input_map);
    first.resident_weights().initialise(1);
#pragma unroll 1
    for (int number = 0; number < params.ring.stages; ++number) {
      Stage(params, memory, number).full().initialise(1);
      Stage(params, memory, number).empty().initialise(consumer_warps);
    }
    publish_shared_memory();
    producer.template start<kHasTail>(first, tiles);
  }
  fill_row_table(params.conv);
  fill_tile_table<kIsByte<Element>>(params.conv, first_tile, tiles, consumer_warps * kWarpThreads);
  if constexpr (kIsByte<Element>) {
    const TiledConv& conv = params.conv;
    constexpr int kFirst = kHasTail ? kColumns : 0;
    if (kHasTail) fill_scale_table(conv, params.tail.first_form, params.tail.first_bias, kColumns, 0, kColumns);
    fill_scale_table(conv, conv.integer.quick, conv.epilogue.bias + column_tile * kColumns, conv.integer.channels,
                     kFirst, conv.table_columns - kFirst);
  }
  neighbour.set_up(column_tile);
  __syncthreads();
  if (warp < consumer_warps) {
    consume<Element, kColumns, kTaps, kHasTail, kEnds, kHolds>(params, first, column_tile, tiles, warp, neighbour);
  } else if (elect_one()) {
    producer.run(first, tiles);
  }
}

// The file that includes this names its Element, and with ANYFER_NAME its kernels.
#define ANYFER_DEFINE(name, registers, ...)                                                             \
  extern "C" __global__ void __maxnreg__(registers) ANYFER_NAME(name)(ANYFER_PARAMS WgmmaConv params) { \
    convolve<Element, __VA_ARGS__>(params);                                                             \
  }
#define ANYFER_DEFINE_CONV(columns)                                                       \
  ANYFER_DEFINE(conv_wgmma_##columns, wgmma_registers(columns), columns, 1, false, false) \
  ANYFER_DEFINE(conv_wgmma_halo_##columns, wgmma_registers(columns), columns, kWgmmaHaloTaps, false, false)
#define ANYFER_DEFINE_ENDED(columns) \
  ANYFER_DEFINE(conv_wgmma_##columns##_ended, wgmma_registers(columns), columns, 1, false, true)
#define ANYFER_DEFINE_HOLDING(columns, registers) \
  ANYFER_DEFINE(conv_wgmma_##columns##_holding, registers, columns, 1, false, false, true)
#define ANYFER_DEFINE_JOINED(columns)                                                    \
  extern "C" __global__ void __maxnreg__(wgmma_registers(columns))                       \
      ANYFER_NAME(conv_wgmma_##columns##_joined)(ANYFER_PARAMS JoinedWgmmaConv params) { \
    convolve<Element, columns, 1, false, false>(params);                                 \
  }
#define ANYFER_DEFINE_CHAIN(columns, registers)                                              \
  ANYFER_DEFINE(chain_wgmma_##columns, registers, columns, 1, true, false)                   \
  ANYFER_DEFINE(chain_wgmma_##columns##_ended, registers, columns, 1, true, true)            \
  ANYFER_DEFINE(chain_wgmma_halo_##columns, registers, columns, kWgmmaHaloTaps, true, false) \
  ANYFER_DEFINE(chain_wgmma_halo_##columns##_ended, registers, columns, kWgmmaHaloTaps, true, true)

}  // namespace anyfer::cuda::wgmma
