// Convolution on mma.sync without staging: no tables, no ring and at most one barrier. A small layer then takes one
// trip to memory. The order of a product's depth is free, so a lane's vector serves as its part of two instructions.

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/kernels/sums.cuh"
#include "backends/cuda/params/direct_conv.hpp"

namespace anyfer::cuda {
namespace {

ANYFER_INLINE int lane_row() { return threadIdx.x % kWarpThreads / 4; }
ANYFER_INLINE int lane_channel() { return threadIdx.x % 4 * kVectorHalves; }

/// A warp's sums. A lane has rows lane / 4 + 8i, and of each a run of eight channels in every piece of 32 columns.
template <int kRows, int kColumns, int kAtOnce>
class WarpTile {
 public:
  static constexpr int kLaneRows = kRows / 8, kPieces = kColumns / 32;

  /// It takes the steps from `first` on, `spacing` apart. The weights of the first are loaded here.
  ANYFER_INLINE WarpTile(const DirectConv& params, int first_row, int column_tile, int first, int spacing)
      : params_(params), step_(first), spacing_(spacing) {
    weights_ = static_cast<const __half*>(params.weights) + int64_t{column_tile} * params.steps * kStepWeights +
               threadIdx.x % kWarpThreads * kVectorHalves;
    load_weights();
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      corners_[i] = params.sliding.first_tap(params.pixels.pixel(first_row + 8 * i + lane_row()));
    }
    for (Sums<kColumns>& fragment : fragments_) fragment.clear();
  }

  ANYFER_INLINE void start_at(const float* bias) {
    for (Sums<kColumns>& fragment : fragments_) fragment.start_at(bias);
  }

  ANYFER_INLINE void sum_steps() {
#pragma unroll 1
    while (true) {
      Vector pixels[kAtOnce][kLaneRows];
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) load_pixels(pixels[k], step_ + k * spacing_);
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) multiply_step(pixels[k], filters_[k]);
      step_ += kAtOnce * spacing_;
      if (step_ >= params_.steps) return;
      load_weights();
    }
  }

  ANYFER_INLINE float sum(int row, int piece, int index) { return fragments_[row / 2].sum(piece, row % 2, index); }

 private:
  static constexpr int kStepWeights = kColumns * kDirectChannels;

  ANYFER_INLINE void load_weights() {
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int step = step_ + k * spacing_;
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j) {
        filters_[k][j] =
            Vector::load_if(step < params_.steps, weights_ + step * kStepWeights + j * 8 * kDirectChannels);
      }
    }
  }

  ANYFER_INLINE void load_pixels(Vector (&pixels)[kLaneRows], int step) const {
    const Image& input = params_.input;
    const auto [tap, first_channel] = params_.source_of(step);
    const int channel = first_channel + lane_channel();
    const bool exists = step < params_.steps && channel < params_.inputs;
    const Pixel within{0, tap.y, tap.x};
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const uint32_t offset = input.offset(corners_[i]) + input.offset(within) + channel;
      pixels[i] = Vector::load_if(exists && (corners_[i] + within).is_inside(input.size),
                                  static_cast<const __half*>(input.data) + offset);
    }
  }

  ANYFER_INLINE void multiply_step(const Vector (&pixels)[kLaneRows], const Vector (&filters)[kColumns / 8]) {
#pragma unroll
    for (int pair = 0; pair < 4; pair += 2) {
#pragma unroll
      for (int i = 0; i < kRows / 16; ++i) {
        const uint32_t *top = pixels[2 * i].pairs + pair, *bottom = pixels[2 * i + 1].pairs + pair;
#pragma unroll
        for (int j = 0; j < kColumns / 8; ++j) {
          multiply(fragments_[i].sums + 4 * j, {top[0], bottom[0], top[1], bottom[1]}, filters[j].pairs[pair],
                   filters[j].pairs[pair + 1]);
        }
      }
    }
  }

  const DirectConv& params_;
  const __half* weights_;
  int step_, spacing_;
  Pixel corners_[kLaneRows];
  Vector filters_[kAtOnce][kColumns / 8];
  Sums<kColumns> fragments_[kRows / 16];
};

/// Where a lane's run of channels goes.
struct Target {
  Pixel pixel;
  int channel;
  bool exists;

  ANYFER_INLINE Target(const DirectConv& params, int first_row, int first_channel)
      : pixel(params.pixels.pixel(first_row + lane_row())),
        channel(first_channel + lane_channel()),
        exists(pixel.image < params.pixels.images && channel < params.outputs) {}

  ANYFER_INLINE __half* in(const Image& image) const {
    return static_cast<__half*>(image.data) + (image.offset(pixel) + channel);
  }

  ANYFER_INLINE Vector load_residual(const Epilogue& epilogue) const {
    return Vector::load_if(exists && epilogue.residual_kind != Residual::none, in(epilogue.residual));
  }
};

template <int kRows, int kColumns, int kAtOnce>
ANYFER_INLINE void convolve(const DirectConv& params) {
  using Tile = WarpTile<kRows, kColumns, kAtOnce>;
  const Epilogue& epilogue = params.epilogue;
  int block = blockIdx.x;
  const int column_tile = params.column_tiles.take(block), first_row = (block * kDirectWarps + warp_number()) * kRows;
  Tile tile(params, first_row, column_tile, 0, 1);
  tile.start_at(epilogue.bias + column_tile * kColumns);
  wait_for_inputs();
  tile.sum_steps();

  constexpr int kRuns = Tile::kLaneRows * Tile::kPieces;
  const auto target = [&](int run) {
    return Target(params, first_row + run / Tile::kPieces * 8, column_tile * kColumns + run % Tile::kPieces * 32);
  };
  Vector residuals[kRuns];
#pragma unroll
  for (int run = 0; run < kRuns; ++run) residuals[run] = target(run).load_residual(epilogue);
  with_quick_activation(epilogue.activation, [&](auto activate) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      float sums[kVectorHalves];
      for (int i = 0; i < kVectorHalves; ++i) sums[i] = tile.sum(run / Tile::kPieces, run % Tile::kPieces, i);
      residuals[run] = finish_vector(epilogue, sums, residuals[run], activate);
    }
  });
#pragma unroll
  for (int run = 0; run < kRuns; ++run)
    store_watched(epilogue, residuals[run], target(run).exists, target(run).in(epilogue.output));
}

/// Warp w finishes run w of every lane, from the partial sums of all warps: float4 [warp][run][2][lane].
template <int kRows, int kColumns, int kAtOnce>
ANYFER_INLINE void convolve_split(const DirectConv& params) {
  using Tile = WarpTile<kRows, kColumns, kAtOnce>;
  constexpr int kRuns = Tile::kLaneRows * Tile::kPieces;
  const Epilogue& epilogue = params.epilogue;
  const int warp = warp_number(), warps = blockDim.x / kWarpThreads;
  int block = blockIdx.x;
  const int column_tile = params.column_tiles.take(block);
  Tile tile(params, block * kRows, column_tile, warp, warps);
  Target target(params, block * kRows + warp / Tile::kPieces * 8, column_tile * kColumns + warp % Tile::kPieces * 32);
  target.exists &= warp < kRuns;
  float sums[kVectorHalves];
  load_constants(sums, epilogue.bias + target.channel);
  wait_for_inputs();
  const Vector residual = target.load_residual(epilogue);
  tile.sum_steps();

  const auto partial = [](int of_warp, int run, int half) -> float4& {
    return shared<float4>()[((of_warp * kRuns + run) * 2 + half) * kWarpThreads + threadIdx.x % kWarpThreads];
  };
#pragma unroll
  for (int i = 0; i < 2 * kRuns; ++i) {
    const auto own = [&](int k) { return tile.sum(i / 2 / Tile::kPieces, i / 2 % Tile::kPieces, i % 2 * 4 + k); };
    partial(warp, i / 2, i % 2) = {own(0), own(1), own(2), own(3)};
  }
  __syncthreads();
  if (warp >= kRuns) return;
#pragma unroll 4
  for (int other = 0; other < warps; ++other) {
    const float4 low = partial(other, warp, 0), high = partial(other, warp, 1);
    const float terms[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    for (int i = 0; i < kVectorHalves; ++i) sums[i] += terms[i];
  }
  if (!epilogue.is_vectorised) {  // A classifier's scores, in f32 and with nothing after the bias.
    float* to = static_cast<float*>(epilogue.output.data) + (epilogue.output.offset(target.pixel) + target.channel);
    for (int i = 0; i < kVectorHalves; ++i) {
      if (target.exists && target.channel + i < params.outputs) to[i] = sums[i];
    }
    return;
  }
  Vector result;
  with_quick_activation(epilogue.activation,
                        [&](auto activate) { result = finish_vector(epilogue, sums, residual, activate); });
  store_watched(epilogue, result, target.exists, target.in(epilogue.output));
}

}  // namespace

#define ANYFER_DEFINE_DIRECT(rows, columns, steps, registers)                     \
  extern "C" __global__ void __maxnreg__(registers)                               \
      conv_direct_##rows##x##columns##x##steps(ANYFER_PARAMS DirectConv params) { \
    convolve<rows, columns, steps>(params);                                       \
  }
#define ANYFER_DEFINE_SPLIT(rows, columns, steps, registers)                     \
  extern "C" __global__ void __maxnreg__(registers)                              \
      conv_split_##rows##x##columns##x##steps(ANYFER_PARAMS DirectConv params) { \
    convolve_split<rows, columns, steps>(params);                                \
  }
ANYFER_DIRECT_CONVS(ANYFER_DEFINE_DIRECT)
ANYFER_SPLIT_CONVS(ANYFER_DEFINE_SPLIT)

}  // namespace anyfer::cuda
