#pragma once

// Convolution of f16 or bytes on mma.sync, for any window, groups and alignment; conv_tiling.hpp gives the terms. All
// warps both load and multiply. The ring of stages runs on from one tile into the next, so loads also overlap the
// epilogue.

#include "backends/cuda/kernels/byte_fragment.cuh"
#include "backends/cuda/kernels/mma.cuh"

namespace anyfer::cuda::mma {

/// Fills the ring, one iteration a call. A thread copies the same vector of every so many pixels.
template <class Element>
class Loader {
 public:
  ANYFER_INLINE Loader(const MmaConv& params, int column_tile, int tiles)
      : params_(params), tiling_(params.conv.tiling), column_tile_(column_tile), tiles_(tiles) {}

  ANYFER_INLINE void fill_sources() const {
#pragma unroll 1
    for (int pixel = threadIdx.x; pixel < params_.patch_pixels; pixel += blockDim.x) {
      int phase = pixel;
      const int in_phase = params_.phase_pixels.take(phase);
      sources()[pixel] = PatchSource::of(tiling_.patch_source(phase, in_phase), params_.conv.input);
    }
  }

  /// Loads the weights that the first stages need, which can be done before the inputs are ready.
  ANYFER_INLINE void load_first_weights() const {
    const Ring& ring = params_.ring;
    Iteration iteration;
#pragma unroll 1
    for (int stage = 0; stage < (ring.has_resident_weights ? 1 : ring.stages - 1); ++stage) {
      load_weights(stage, iteration.first_step,
                   ring.has_resident_weights ? tiling_.steps : iteration.slices(tiling_) * tiling_.taps);
      iteration.advance(tiling_);
    }
  }

  ANYFER_INLINE void load_next(bool with_weights) {
    if (turn_ < tiles_) {
      load_patch(shared<TileEntry>(params_.conv.tiles_at)[turn_].first_tap + iteration_.tap);
      if (with_weights) load_weights(stage_, iteration_.first_step, iteration_.slices(tiling_) * tiling_.taps);
      if (++stage_ == params_.ring.stages) stage_ = 0;
      if (!iteration_.advance(tiling_)) ++turn_;
    }
    commit_copies();
  }

 private:
  static constexpr int kAtOnce = 4;  // Copies without a branch between them.
  static constexpr int kVectorElements = kVectorBytes / sizeof(Element);

  ANYFER_INLINE PatchSource* sources() const { return shared<PatchSource>(params_.sources_at); }

  ANYFER_INLINE void load_weights(int stage, int first_step, int steps) const {
    const int own = threadIdx.x * kVectorBytes, spacing = blockDim.x * kVectorBytes;
    const char* from = static_cast<const char*>(params_.conv.weights) +
                       int64_t{column_tile_ * tiling_.steps + first_step} * params_.step_bytes + own;
    int to = params_.ring.weights_at + stage * params_.ring.weight_bytes + own;
#pragma unroll 1
    for (int left = steps * params_.step_bytes - own; left > 0;) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, from += spacing, to += spacing, left -= spacing) {
        copy_vector_if(left > 0, to, from, true);
      }
    }
  }

  ANYFER_INLINE void load_patch(Pixel corner) const {
    const Image& input = params_.conv.input;
    int pixel = threadIdx.x;
    const int vector = params_.pixel_vectors.take(pixel), spacing = params_.pixels_at_once;
    if (pixel >= spacing) return;
    const int channel = (iteration_.first_slice * (kColumnStepBytes / kVectorBytes) + vector) * kVectorElements;
    const int channels = params_.conv.inputs - channel;
    const PatchBounds bounds = channels > 0 ? PatchBounds::of(corner, input.size) : PatchBounds{};
    const int channel_stride = kIsByte<Element> ? input.channel_stride : 1;
    const uint32_t origin = input.offset(corner) + (params_.conv.first_input(column_tile_) + channel) * channel_stride;
    const auto* data = static_cast<const Element*>(input.data);
    const int to = params_.ring.patches_at + stage_ * params_.ring.patch_bytes + vector * kVectorBytes;
    if (params_.conv.input_run == kVectorBytes) {
#pragma unroll 1
      while (pixel < params_.patch_pixels) {
        PatchSource next[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) next[i] = sources()[min(pixel + i * spacing, params_.patch_pixels - 1)];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i, pixel += spacing) {
          copy_vector_if(pixel < params_.patch_pixels, to + pixel * params_.pixel_bytes,
                         data + (origin + next[i].offset), bounds.has(next[i]));
        }
      }
      return;
    }
#pragma unroll 1
    for (; pixel < params_.patch_pixels; pixel += spacing) {
      const PatchSource source = sources()[pixel];
      load_elements(to + pixel * params_.pixel_bytes, data + static_cast<int>(origin + source.offset),
                    bounds.has(source) ? channels : 0);
    }
  }

  /// A vector that is not aligned, and of which only `count` elements exist.
  ANYFER_INLINE void load_elements(int to, const __half* from, int count) const {
    const auto element = [&](int i) { return i < count ? from[i] : __ushort_as_half(0); };
    Vector elements{};
    for (int i = 0; i < kVectorHalves; i += 2) elements.set_pair(i / 2, __halves2half2(element(i), element(i + 1)));
    *shared<Vector>(to) = elements;
  }

  /// Bytes that are taken one by one are padded with the zero point itself, and need no Borders.
  ANYFER_INLINE void load_elements(int to, const uint8_t* from, int count) const {
    const TiledConv& conv = params_.conv;
    if (conv.input_run > 0) {
      for (int first : {0, kVectorBytes / 2}) copy_half_vector(to + first, from + first, first < count);
      return;
    }
    const Rounding& bytes = conv.integer.input;
#pragma unroll 4
    for (int i = 0; i < kVectorBytes; ++i)
      *shared<uint8_t>(to + i) = i < count ? from[i * conv.input.channel_stride] ^ bytes.flip : bytes.zero_point;
  }

  const MmaConv& params_;
  const ConvTiling& tiling_;
  int column_tile_, tiles_, turn_ = 0, stage_ = 0;
  Iteration iteration_;
};

/// The two sides of one step's product, in registers.
template <int kFragments, int kColumns>
struct Factors {
  uint32_t pixels[kFragments][4], filters[kColumns / 16][4];

  /// `rows` are the addresses that this lane gives to ldmatrix, less `place`.
  ANYFER_INLINE void load(const uint32_t (&rows)[kFragments], int place, uint32_t weights) {
#pragma unroll
    for (int i = 0; i < kFragments; ++i) load_matrices(pixels[i], rows[i] + place);
#pragma unroll
    for (int j = 0; j < kColumns / 16; ++j) load_matrices(filters[j], weights + j * 16 * kColumnStepBytes);
  }

  template <class Fragment>
  ANYFER_INLINE void multiply_into(Fragment (&fragments)[kFragments]) const {
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
        multiply(fragments[i].sums + 4 * j, pixels[i], filters[j / 2][j % 2 * 2], filters[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
};

/// Multiplies a stage's steps from `first` on, `depth_warps` apart. Each step's factors load during the one before, and
/// its place during the one before that.
template <int kColumns, class Fragment, int kFragments>
ANYFER_INLINE void multiply_stage(const MmaConv& params, Fragment (&fragments)[kFragments],
                                  const uint32_t (&rows)[kFragments], int patch, uint32_t weights, int first,
                                  int steps) {
  if (first >= steps) return;
  const int* places = shared<int>(params.step_places_at);
  int step = first, place = places[step];
  const auto load = [&](Factors<kFragments, kColumns>& factors) {
    factors.load(rows, patch + place, weights + step * params.step_bytes);
    step += params.depth_warps;
    place = places[min(step, steps - 1)];
  };
  Factors<kFragments, kColumns> even, odd;
  load(even);
#pragma unroll 1
  while (step + params.depth_warps < steps) {
    load(odd);
    even.multiply_into(fragments);
    load(even);
    odd.multiply_into(fragments);
  }
  const bool has_another = step < steps;
  if (has_another) load(odd);
  even.multiply_into(fragments);
  if (has_another) odd.multiply_into(fragments);
}

/// Adds the sums of the warps that share an output's steps into those of the first. `place` numbers a thread among
/// those with the same `part`.
template <class Fragment, int kCount>
ANYFER_INLINE void add_up_parts(const MmaConv& params, Fragment (&fragments)[kCount], int part, int place) {
  using Sum = std::remove_extent_t<decltype(Fragment::sums)>;
  using Quad = std::conditional_t<std::is_same_v<Sum, int>, int4, float4>;
  constexpr int kQuads = sizeof fragments[0].sums / sizeof(Quad);
  const int places = params.row_warps.value * params.column_warps.value * kWarpThreads;
  const auto for_each_quad = [&](int of_part, auto visit) {
    Quad* partial = shared<Quad>(params.partial_sums_at) + (of_part - 1) * kCount * kQuads * places + place;
#pragma unroll
    for (int i = 0; i < kCount * kQuads; ++i) visit(fragments[i / kQuads].sums + i % kQuads * 4, partial[i * places]);
  };
  if (part > 0) for_each_quad(part, [](Sum* own, Quad& kept) { kept = {own[0], own[1], own[2], own[3]}; });
  __syncthreads();  // The next iteration's barrier keeps these from being overwritten too soon.
  if (part > 0) return;
#pragma unroll 1
  for (int other = 1; other < params.depth_warps; ++other) {
    for_each_quad(other,
                  [](Sum* own, Quad kept) { own[0] += kept.x, own[1] += kept.y, own[2] += kept.z, own[3] += kept.w; });
  }
}

template <class Element, int kRows, int kColumns, bool kEnds>
ANYFER_INLINE void convolve(const MmaConv& params) {
  constexpr int kFragments = kRows / 16;
  constexpr bool kIsSmall = mma_may_share_steps(kRows, kColumns);
  const TiledConv& conv = params.conv;
  const ConvTiling& tiling = conv.tiling;
  const Ring& ring = params.ring;
  const int lane = threadIdx.x % kWarpThreads;
  int part = warp_number(), first_tile = blockIdx.x;
  const int column_tile = conv.column_tiles.take(first_tile), tiles = conv.tiles_from(first_tile);
  Loader<Element> loader(params, column_tile, tiles);
  loader.load_first_weights();

  loader.fill_sources();
  fill_tile_table<kIsByte<Element>>(conv, first_tile, tiles, blockDim.x);
  __syncthreads();
  wait_for_inputs();
#pragma unroll 1
  for (int stage = 0; stage < ring.stages - 1; ++stage) loader.load_next(false);

  // The rest of the set-up hides behind those loads.
  fill_row_table(conv);
#pragma unroll 1
  for (int step = blockDim.x - 1 - threadIdx.x; step < tiling.chunk_slices * tiling.taps; step += blockDim.x) {
    shared<int>(params.step_places_at)[step] = params.step_place(step);
  }
  const int row_warp = params.row_warps.take(part), column_warp = params.column_warps.take(part);
  if (!kIsSmall) part = 0;
  const int first_row = row_warp * kRows, tile_columns = kColumns * params.column_warps.value;
  const uint32_t weights = shared_address(ring.weights_at + column_warp * kColumns * kColumnStepBytes) + lane * 16;
  int group = column_tile;
  const int in_group = conv.group_column_tiles.take(group) * tile_columns + column_warp * kColumns;
  const Columns columns{group * conv.outputs + in_group, conv.outputs - in_group,
                        conv.epilogue.bias + column_tile * tile_columns + column_warp * kColumns,
                        column_warp * kColumns};
  if constexpr (kIsByte<Element>)
    fill_scale_table(conv, conv.integer.quick, conv.epilogue.bias + column_tile * tile_columns, conv.integer.channels,
                     0, tile_columns);
  __syncthreads();
  uint32_t rows[kFragments];
  for (int i = 0; i < kFragments; ++i) {
    const int place = shared<Spot>(conv.rows_at)[first_row + i * 16 + lane % 16].place;
    rows[i] = shared_address(ring.patches_at + place * params.pixel_bytes + lane / 16 * kVectorBytes);
  }
  int stage = 0;
#pragma unroll 1
  for (int turn = 0; turn < tiles; ++turn) {
    FragmentOf<Element, kColumns, kIsSmall> fragments[kFragments];
#pragma unroll
    for (int i = 0; i < kFragments; ++i) {
      part == 0 ? fragments[i].begin(conv, columns, turn, first_row + i * 16) : fragments[i].clear();
    }

    Iteration iteration;
    do {
      wait_for_copies(ring.stages - 2);
      __syncthreads();  // This stage is full, and every warp has left the one before, which is now refilled.
      loader.load_next(!ring.has_resident_weights);
      const int weight_offset =
          ring.has_resident_weights ? iteration.first_step * params.step_bytes : stage * ring.weight_bytes;
      multiply_stage<kColumns>(params, fragments, rows, stage * ring.patch_bytes, weights + weight_offset, part,
                               iteration.slices(tiling) * tiling.taps);
      if (++stage == ring.stages) stage = 0;
    } while (iteration.advance(tiling));

    if (kIsSmall && params.depth_warps > 1) {
      add_up_parts(params, fragments, part, (column_warp * params.row_warps.value + row_warp) * kWarpThreads + lane);
    }
    if (part > 0) continue;
#pragma unroll
    for (int i = 0; i < kFragments; ++i) {
      if constexpr (kEnds) {
        fragments[i].end(conv, columns, turn, first_row + i * 16);
      } else {
        fragments[i].finish(conv, columns, turn, first_row + i * 16);
      }
    }
  }
}

// The file that includes this names its Element, and with ANYFER_NAME its kernels.
#define ANYFER_DEFINE(name, rows, columns, ends)                       \
  extern "C" __global__ void __maxnreg__(mma_registers(rows, columns)) \
      ANYFER_NAME(name)(ANYFER_PARAMS MmaConv params) {                \
    convolve<Element, rows, columns, ends>(params);                    \
  }
#define ANYFER_DEFINE_CONV(rows, columns) ANYFER_DEFINE(conv_mma_##rows##x##columns, rows, columns, false)
#define ANYFER_DEFINE_ENDED(rows, columns) ANYFER_DEFINE(conv_mma_##rows##x##columns##_ended, rows, columns, true)

}  // namespace anyfer::cuda::mma
