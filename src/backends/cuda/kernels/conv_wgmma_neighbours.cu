// A 1x1 convolution with the step before it or after it; params/conv_neighbours.hpp gives the formulas. A warp owns 16
// rows of a tile, and each thread the sums of rows lane / 4 and 8 more.

#include "backends/cuda/kernels/conv_wgmma.cuh"
#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/params/conv_neighbours.hpp"

namespace anyfer::cuda::wgmma {

// NOLINTBEGIN(misc-use-internal-linkage): nvcc would then warn of the overloads for bytes, which go unused.
ANYFER_DEFINE_REGISTER_PRODUCT(16)
ANYFER_DEFINE_REGISTER_PRODUCT(48)
ANYFER_DEFINE_REGISTER_PRODUCT(96)
ANYFER_DEFINE_REGISTER_PRODUCT(192)
ANYFER_DEFINE_REGISTER_PRODUCT(256)
// NOLINTEND(misc-use-internal-linkage)

namespace {

ANYFER_INLINE int lane() { return threadIdx.x % kWarpThreads; }

ANYFER_INLINE int own_row() { return threadIdx.x / kWarpThreads * 16 + lane() / 4; }

/// Where in a patch the lane points load_matrices to, for the left factors of the first slice.
ANYFER_INLINE uint32_t left_place(const TiledConv& conv, int first_row) {
  return NeighbourConv::swizzled_place(first_row + lane() % 16, lane() / 16, conv.tiling.chunk_slices);
}

/// The compiler does not move this out of the loop over tiles, for which it has no registers.
ANYFER_INLINE uint4 load_shared(uint32_t address) {
  uint4 loaded;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(loaded.x), "=r"(loaded.y), "=r"(loaded.z), "=r"(loaded.w)
               : "r"(address)
               : "memory");
  return loaded;
}

/// Each warp sums its rows and their squares beside the products. The block's table is f32 [bias, filter sum][column].
template <int kColumns>
class Normalising : public NoNeighbour {
 public:
  ANYFER_INLINE explicit Normalising(const NeighbourConv& params) : params_(params), conv_(params.wgmma.conv) {}

  ANYFER_INLINE void set_up(int column_tile) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < 2 * kColumns; i += blockDim.x) {
      const float* from = i < kColumns ? conv_.epilogue.bias : params_.filter_sums;
      shared<float>(conv_.scales_at)[i] = __ldg(from + column_tile * kColumns + i % kColumns);
    }
  }

  ANYFER_INLINE void begin(Sums<kColumns>& fragment, const Columns&, int, int first_row) {
    fragment.clear();
    for (int half = 0; half < 2; ++half) sums_[half] = squares_[half] = {};
    place_ = left_place(conv_, first_row);
  }

  /// What lies beyond the channels is zero.
  ANYFER_INLINE void see(uint32_t patch) {
    if (conv_.tiling.chunk_slices == 4) return add<4>(patch, 0);
#pragma unroll 1
    for (int slice = 0; slice < conv_.tiling.chunk_slices; ++slice) add<1>(patch, slice);
  }

  ANYFER_INLINE void finish(Sums<kColumns>& fragment, const Columns&) const {
    const float share = __fdividef(1, conv_.inputs);
    float means[2], rstds[2];
    for (int half = 0; half < 2; ++half) {
      float sum = sums_[half].x + sums_[half].y, squares = squares_[half].x + squares_[half].y;
      for (int bit = 1; bit < 4; bit *= 2)
        sum += __shfl_xor_sync(kWholeWarp, sum, bit), squares += __shfl_xor_sync(kWholeWarp, squares, bit);
      means[half] = sum * share;
      const float variance = fmaxf(fmaf(-means[half], means[half], squares * share), 0);
      rstds[half] = rsqrtf(variance + params_.epsilon) * params_.factor;
    }
    fragment.for_each_piece([&]<int kPiece, int kRun>(int channel) {
#pragma unroll
      for (int first = 0; first < kRun; first += 4) {
        const uint32_t address = shared_address(conv_.scales_at) + (channel + first) * sizeof(float);
        const uint4 bias = load_shared(address), weights = load_shared(address + kColumns * sizeof(float));
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          float& sum = fragment.sum(kPiece, i / 4, first + i % 4);
          sum = fmaf(fmaf(-means[i / 4], __uint_as_float((&weights.x)[i % 4]), sum), rstds[i / 4],
                     __uint_as_float((&bias.x)[i % 4]));
        }
      }
    });
  }

 private:
  /// mma.sync could do this in fewer instructions, but then holds up the products.
  template <int kSlices>
  ANYFER_INLINE void add(uint32_t patch, int first) {
    uint32_t rows[kSlices][4];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      load_matrices(rows[slice], patch + (place_ ^ (first + slice) * kColumnStepBytes));
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) {
      const float2 pair = __half22float2(Halves<2>{rows[i / 4][i % 4]}.pair(0));
      float2 &sums = sums_[i % 2], &squares = squares_[i % 2];
      sums = {sums.x + pair.x, sums.y + pair.y};
      squares = {fmaf(pair.x, pair.x, squares.x), fmaf(pair.y, pair.y, squares.y)};
    }
  }

  const NeighbourConv& params_;
  const TiledConv& conv_;
  float2 sums_[2], squares_[2];  ///< For each of the thread's rows.
  uint32_t place_;
};

/// A warp's tables of ChannelNumbers, for the images of its 16 rows.
class ImageTables {
 public:
  ANYFER_INLINE explicit ImageTables(const NeighbourConv& params) : params_(params) {}

  /// Starts the copies for so many channels from the first. Zeros follow them.
  ANYFER_INLINE void fill(int turn, int first_channel, int channels) {
    const int pixel = shared<TileEntry>(params_.wgmma.conv.tiles_at)[turn].first_tap.x + own_row();
    const int image = params_.image_of(pixel - lane() / 4);
    in_second_ = int{params_.image_of(pixel) > image} | int{params_.image_of(pixel + 8) > image} << 1;
    __syncwarp();  // All have read the last tile's.
    const auto copy = [&](const ChannelNumbers& numbers) {
      const int size = numbers.dtype == DType::f16 ? 2 : 4, second = numbers.table_images() == 2 ? lane() / 16 : 0;
      const int lanes = kWarpThreads / numbers.table_images();
      const char* from = static_cast<const char*>(numbers.data) +
                         (min(image + second, params_.last_image) * numbers.image_stride + first_channel) * size;
#pragma unroll 1
      for (int at = (lane() & (lanes - 1)) * kVectorBytes; at < numbers.image_bytes; at += lanes * kVectorBytes)
        copy_vector(place(numbers, second) + at, at < channels * size ? from + at : from, at < channels * size);
    };
    if (turn == 0 || params_.scale.image_stride != 0) copy(params_.scale);
    if (turn == 0 || params_.shift.image_stride != 0) copy(params_.shift);
    commit_copies();
  }

  ANYFER_INLINE static void wait() {
    wait_for_copies(0);
    __syncwarp();
  }

  /// Of the warp's two images, that of one of this thread's two rows.
  ANYFER_INLINE int image_of(int half) const { return in_second_ >> half & 1; }

  ANYFER_INLINE int place(const ChannelNumbers& numbers, int image) const {
    return params_.tables_of(threadIdx.x / kWarpThreads) + numbers.table_at +
           (numbers.table_images() == 2 ? image * numbers.image_bytes : 0);
  }

 private:
  const NeighbourConv& params_;
  int in_second_;
};

/// Takes the left factors through the registers. The lower half of the warp reads the numbers of its first image for
/// kScaledChannels, and the upper half those of the second.
template <int kColumns>
class Scaling : public NoNeighbour {
 public:
  static constexpr bool kMultiplies = true;

  ANYFER_INLINE explicit Scaling(const NeighbourConv& params) : params_(params), tables_(params) {}

  ANYFER_INLINE void begin(Sums<kColumns>&, const Columns&, int turn, int first_row) {
    const TiledConv& conv = params_.wgmma.conv;
    tables_.fill(turn, 0, conv.inputs);
    pair_ = lane() % 16;
    place_ = left_place(conv, first_row);
    tables_.wait();
  }

  /// Only a tile's last stage may have an odd number of slices.
  ANYFER_INLINE void multiply(Sums<kColumns>& fragment, uint32_t patch, int slices, Descriptor& filters) {
    int slice = 0;
#pragma unroll 1
    for (; slice + 1 < slices; slice += 2) multiply_slices<2>(fragment, patch, slice, filters);
    if (slice < slices) multiply_slices<1>(fragment, patch, slice, filters);
  }

  /// Rows beyond the tile may hold anything.
  ANYFER_INLINE void finish(Sums<kColumns>&, const Columns&) const {
    const TiledConv& conv = params_.wgmma.conv;
    for (int half = 0; half < 2; ++half)
      watches_[half].report(conv.epilogue.output.overflow, own_row() + 8 * half < conv.tiling.tile.width.value);
  }

 private:
  ANYFER_INLINE __half2 load(const ChannelNumbers& numbers) const {
    const int place = tables_.place(numbers, lane() / 16);
    return numbers.dtype == DType::f16 ? shared<__half2>(place)[pair_]
                                       : __float22half2_rn(shared<float2>(place)[pair_]);
  }

  template <int kSlices>
  ANYFER_INLINE void multiply_slices(Sums<kColumns>& fragment, uint32_t patch, int first, Descriptor& filters) {
    Vector factors[kSlices];
    for (int slice = 0; slice < kSlices; ++slice)
      load_matrices(factors[slice].pairs, patch + (place_ ^ (first + slice) * kColumnStepBytes));
    const __half2 scale = load(params_.scale);
    const auto change = [&](const auto& function) {
#pragma unroll
      for (int i = 0; i < 4 * kSlices; ++i) {
        const auto own = [&](__half2 held) {
          return __shfl_sync(kWholeWarp, held, tables_.image_of(i % 2) * 16 + i / 2 * 4 + lane() % 4);
        };
        factors[i / 4].set_pair(i % 4, function(factors[i / 4].pair(i % 4), own));
      }
    };
    if (params_.shift.data) {
      const __half2 shift = load(params_.shift);
      change([&](__half2 x, const auto& own) { return __hfma2(x, own(scale), own(shift)); });
    } else {
      change([&](__half2 x, const auto& own) { return __hmul2(x, own(scale)); });
    }
    pair_ += kScaledChannels / 2;
    if (params_.has_floor) change([](__half2 x, const auto&) { return __hmax2_nan(x, __float2half2_rn(0)); });
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) watches_[i % 2].see(Halves<2>{factors[i / 4].pairs[i % 4]});
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) pin(reinterpret_cast<int (&)[4]>(factors[slice].pairs));
    begin_products();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice, filters = filters.plus_bytes(kColumns * kColumnStepBytes))
      start_product(fragment.sums, factors[slice].pairs, filters);
    commit_products();
    wait_for_products<0>();  // The factors' registers are needed again.
  }

  const NeighbourConv& params_;
  ImageTables tables_;
  int pair_;  ///< Of channels, whose numbers this lane reads next.
  uint32_t place_;
  InfinityWatch watches_[2];
};

template <int kColumns>
class Gated : public NoNeighbour {
 public:
  ANYFER_INLINE explicit Gated(const NeighbourConv& params) : params_(params), tables_(params) {}

  ANYFER_INLINE void begin(Sums<kColumns>&, const Columns& columns, int turn, int) {
    tables_.fill(turn, columns.first, columns.count);
  }

  ANYFER_INLINE void finish(Sums<kColumns>& fragment, const Columns&) const {
    tables_.wait();
    fragment.for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
      const uint4 bits =
          load_shared(shared_address(tables_.place(params_.scale, tables_.image_of(half))) + 2 * channel);
      const Vector gate{bits.x, bits.y, bits.z, bits.w};
#pragma unroll
      for (int i = 0; i < kRun; ++i) fragment.sum(kPiece, half, i) *= gate[i] * params_.factor;
    });
  }

 private:
  static_assert(kColumns % 32 == 0, "runs are whole vectors");

  const NeighbourConv& params_;
  ImageTables tables_;
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Neighbour is a template.
#define ANYFER_DEFINE_WITH(Neighbour, name, columns, registers)                           \
  extern "C" __global__ void __maxnreg__(registers)                                       \
      conv_wgmma_##columns##_##name(ANYFER_PARAMS NeighbourConv params) {                 \
    convolve<__half, columns, 1, false, false>(params.wgmma, Neighbour<columns>(params)); \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define ANYFER_DEFINE_NORMALISING(...) ANYFER_DEFINE_WITH(Normalising, normalising, __VA_ARGS__)
#define ANYFER_DEFINE_SCALING(...) ANYFER_DEFINE_WITH(Scaling, scaling, __VA_ARGS__)
#define ANYFER_DEFINE_GATED(...) ANYFER_DEFINE_WITH(Gated, gated, __VA_ARGS__)
ANYFER_NORMALISING_CONVS(ANYFER_DEFINE_NORMALISING)
ANYFER_SCALING_CONVS(ANYFER_DEFINE_SCALING)
ANYFER_GATED_CONVS(ANYFER_DEFINE_GATED)

}  // namespace anyfer::cuda::wgmma
