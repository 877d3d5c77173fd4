// Convolution on mma.sync, for any window, groups and alignment; conv_tiling.hpp gives the terms. All warps both load and
// multiply. The ring of stages runs on from one tile into the next, so loads also overlap the epilogue.

#include "backends/cuda/kernels/fragment.cuh"
#include "backends/cuda/kernels/mma.cuh"

namespace anyfer::cuda {
namespace {

/// Fills the ring, one iteration a call.
class Loader {
 public:
  ANYFER_INLINE Loader(const MmaConv& params, int column_tile, int tiles, int step_bytes)
      : params_(params),
        tiling_(params.conv.tiling),
        weights_(static_cast<const char*>(params.conv.weights) + int64_t{column_tile} * tiling_.steps * step_bytes),
        step_bytes_(step_bytes),
        group_channel_(params.group_column_tiles.divide(column_tile) * params.conv.inputs),
        tiles_(tiles),
        first_pixel_(threadIdx.x),
        vector_(params.pixel_vectors.take(first_pixel_)),
        pixel_stride_(params.pixel_vectors.divide(blockDim.x)) {
    if (first_pixel_ >= pixel_stride_) first_pixel_ = patch_pixels();  // A thread left over.
  }

  ANYFER_INLINE void fill_sources() const {
#pragma unroll 1
    for (int pixel = threadIdx.x; pixel < patch_pixels(); pixel += blockDim.x) {
      const Pixel source = tiling_.patch_source(pixel / tiling_.patch.count(), pixel % tiling_.patch.count());
      sources()[pixel] = PatchSource::of(source, params_.conv.input);
    }
  }

  /// Loads the weights that the first stages need, which can be done before the inputs are ready.
  ANYFER_INLINE void load_first_weights() const {
    const Ring& ring = params_.ring;
    if (ring.has_resident_weights) return load_weights(ring.weights_at, 0, tiling_.steps);
    Iteration iteration;
#pragma unroll 1
    for (int stage = 0; stage < ring.stages - 1; ++stage, iteration.advance(tiling_)) load_stage_weights(stage, iteration);
  }

  ANYFER_INLINE void load_next(bool with_weights) {
    if (turn_ < tiles_) {
      load_patch(shared<TileEntry>(params_.conv.tiles_at)[turn_].first_tap + iteration_.tap);
      if (with_weights) load_stage_weights(stage_, iteration_);
      if (++stage_ == params_.ring.stages) stage_ = 0;
      if (!iteration_.advance(tiling_)) ++turn_;
    }
    commit_copies();
  }

 private:
  ANYFER_INLINE int patch_pixels() const { return tiling_.phases * tiling_.patch.count(); }
  ANYFER_INLINE PatchSource* sources() const { return shared<PatchSource>(params_.sources_at); }

  ANYFER_INLINE void load_weights(int to, int first_step, int steps) const {
    const char* from = weights_ + int64_t{first_step} * step_bytes_;
#pragma unroll 4
    for (int at = threadIdx.x * kVectorBytes; at < steps * step_bytes_; at += blockDim.x * kVectorBytes) {
      copy_vector(to + at, from + at);
    }
  }

  ANYFER_INLINE void load_stage_weights(int stage, const Iteration& iteration) const {
    load_weights(params_.ring.weights_at + stage * params_.ring.weight_bytes, iteration.first_step,
                 iteration.slices(tiling_) * tiling_.taps);
  }

  ANYFER_INLINE void load_patch(Pixel corner) const {
    if (vector_ * kVectorHalves >= iteration_.slices(tiling_) * kStepChannels) return;
    const Image& input = params_.conv.input;
    const auto* data = static_cast<const __half*>(input.data);
    const int channel = iteration_.first_slice * kStepChannels + vector_ * kVectorHalves;
    const int channels = params_.conv.inputs - channel;
    const uint32_t origin = input.offset(corner) + group_channel_ + channel;
    const int to = params_.ring.patches_at + stage_ * params_.ring.patch_bytes + vector_ * kVectorBytes;
    if (params_.has_vector_input) {
#pragma unroll 4
      for (int pixel = first_pixel_; pixel < patch_pixels(); pixel += pixel_stride_) {
        const PatchSource source = sources()[pixel];
        const bool exists = channels > 0 && (corner + source.pixel()).is_inside(input.size);
        copy_vector(to + pixel * params_.pixel_bytes, data + (exists ? origin + source.offset : 0), exists);
      }
      return;
    }
#pragma unroll 1
    for (int pixel = first_pixel_; pixel < patch_pixels(); pixel += pixel_stride_) {
      const PatchSource source = sources()[pixel];
      const int count = (corner + source.pixel()).is_inside(input.size) ? channels : 0;
      const auto element = [&](int i) { return i < count ? data[origin + source.offset + i] : __ushort_as_half(0); };
      Vector vector;
      for (int i = 0; i < kVectorHalves; i += 2) vector.set_pair(i / 2, __halves2half2(element(i), element(i + 1)));
      *shared<Vector>(to + pixel * params_.pixel_bytes) = vector;
    }
  }

  const MmaConv& params_;
  const ConvTiling& tiling_;
  const char* weights_;
  int step_bytes_, group_channel_;
  int tiles_, turn_ = 0, stage_ = 0;
  Iteration iteration_;
  int first_pixel_, vector_, pixel_stride_;  // A thread copies the same vector of every so many pixels.
};

/// Adds the sums of the warps that share an output's steps into those of the first. `place` numbers a thread among those
/// with the same `part`.
template <class Fragment, int kCount>
ANYFER_INLINE void add_up_parts(const MmaConv& params, Fragment (&fragments)[kCount], int part, int place) {
  constexpr int kQuads = sizeof fragments[0].sums / sizeof(float4);
  const int places = params.row_warps.value * params.column_warps.value * kWarpThreads;
  const auto for_each_quad = [&](int of_part, auto visit) {
    float4* partial = shared<float4>(params.partial_sums_at) + (of_part - 1) * kCount * kQuads * places + place;
#pragma unroll
    for (int i = 0; i < kCount * kQuads; ++i) visit(fragments[i / kQuads].sums + i % kQuads * 4, partial[i * places]);
  };
  if (part > 0) for_each_quad(part, [](float* own, float4& kept) { kept = {own[0], own[1], own[2], own[3]}; });
  __syncthreads();  // The next iteration's barrier keeps these from being overwritten too soon.
  if (part > 0) return;
#pragma unroll 1
  for (int other = 1; other < params.depth_warps; ++other) {
    for_each_quad(other, [](float* own, float4 kept) {
      own[0] += kept.x, own[1] += kept.y, own[2] += kept.z, own[3] += kept.w;
    });
  }
}

template <int kRows, int kColumns>
ANYFER_INLINE void convolve(const MmaConv& params) {
  constexpr int kFragments = kRows / 16;
  const TiledConv& conv = params.conv;
  const ConvTiling& tiling = conv.tiling;
  const Ring& ring = params.ring;
  const int lane = threadIdx.x % kWarpThreads;
  int part = threadIdx.x / kWarpThreads, first_tile = blockIdx.x;
  const int row_warp = params.row_warps.take(part), column_warp = params.column_warps.take(part);
  const int column_tile = conv.column_tiles.take(first_tile);
  const int tile_columns = kColumns * params.column_warps.value, step_bytes = tile_columns * kColumnStepBytes;

  const int tiles = conv.tiles_from(first_tile);
  Loader loader(params, column_tile, tiles, step_bytes);
  loader.load_first_weights();
  loader.fill_sources();
  fill_tables(conv, first_tile);
  int* step_places = shared<int>(params.step_places_at);
#pragma unroll 1
  for (int step = threadIdx.x; step < tiling.chunk_slices * tiling.taps; step += blockDim.x) {
    step_places[step] = tiling.tap_distance(step % tiling.taps, tiling.patch.count()) * params.pixel_bytes +
                        step / tiling.taps * kColumnStepBytes;
  }
  uint32_t rows[kFragments];  // The address in the first stage of the row that this lane gives to ldmatrix.
  for (int i = 0; i < kFragments; ++i) {
    const int row = min(row_warp * kRows + i * 16 + lane % 16, tiling.tile.count() - 1);
    rows[i] = shared_address(ring.patches_at + tiling.patch_place(row) * params.pixel_bytes + lane / 16 * kVectorBytes);
  }
  const uint32_t weights = shared_address(ring.weights_at + column_warp * kColumns * kColumnStepBytes) + lane * 16;
  int group = column_tile;
  const int in_group = params.group_column_tiles.take(group) * tile_columns + column_warp * kColumns;
  const Columns columns{group * conv.outputs + in_group, conv.outputs - in_group,
                        conv.epilogue.bias + column_tile * tile_columns + column_warp * kColumns};
  __syncthreads();
  wait_for_inputs();
#pragma unroll 1
  for (int stage = 0; stage < ring.stages - 1; ++stage) loader.load_next(false);

  int stage = 0;
  for (int turn = 0; turn < tiles; ++turn) {
    Fragment<kColumns, (kRows * kColumns <= 32 * 32)> fragments[kFragments];
#pragma unroll
    for (int i = 0; i < kFragments; ++i) {
      part == 0 ? fragments[i].begin(conv, columns, turn, row_warp * kRows + i * 16) : fragments[i].clear();
    }

    Iteration iteration;
    do {
      const int patch = stage * ring.patch_bytes, steps = iteration.slices(tiling) * tiling.taps;
      const uint32_t first_weights =
          weights + (ring.has_resident_weights ? iteration.first_step * step_bytes : stage * ring.weight_bytes);
      wait_for_copies(ring.stages - 2);
      __syncthreads();  // This stage is full, and every warp has left the one before, which is now refilled.
      loader.load_next(!ring.has_resident_weights);
#pragma unroll(kRows * kColumns <= 32 * 32 ? 3 : 1)
      for (int step = part; step < steps; step += params.depth_warps) {
        const int place = patch + step_places[step];
        uint32_t pixels[kFragments][4];
#pragma unroll
        for (int i = 0; i < kFragments; ++i) load_matrices(pixels[i], rows[i] + place);
#pragma unroll
        for (int j = 0; j < kColumns / 16; ++j) {
          uint32_t filters[4];
          load_matrices(filters, first_weights + step * step_bytes + j * 16 * kColumnStepBytes);
#pragma unroll
          for (int i = 0; i < kFragments; ++i) {
            multiply(fragments[i].sums + 8 * j, pixels[i], filters[0], filters[1]);
            multiply(fragments[i].sums + 8 * j + 4, pixels[i], filters[2], filters[3]);
          }
        }
      }
      if (++stage == ring.stages) stage = 0;
    } while (iteration.advance(tiling));

    if (params.depth_warps > 1) {
      add_up_parts(params, fragments, part, (column_warp * params.row_warps.value + row_warp) * kWarpThreads + lane);
    }
    if (part > 0) continue;
#pragma unroll
    for (int i = 0; i < kFragments; ++i) fragments[i].finish(conv, columns, turn, row_warp * kRows + i * 16);
  }
}

}  // namespace

#define ANYFER_DEFINE(rows, columns)                           \
  ANYFER_KERNEL(kMmaMaxThreads, mma_min_blocks(rows, columns)) \
  conv_mma_##rows##x##columns(ANYFER_PARAMS MmaConv params) { convolve<rows, columns>(params); }
ANYFER_MMA_CONVS(ANYFER_DEFINE)

}  // namespace anyfer::cuda
