// params/pooled_stem.hpp gives the method.

#include "backends/cuda/kernels/hopper.cuh"
#include "backends/cuda/kernels/quick_bytes.cuh"
#include "backends/cuda/params/pooled_stem.hpp"

namespace anyfer::cuda::pooled_stem {

// NOLINTNEXTLINE(misc-use-internal-linkage): nvcc would then warn of the overload for bytes, which goes unused.
ANYFER_DEFINE_REGISTER_PRODUCT(112)

namespace {

constexpr int kOwnSlots = PooledStem::kSlots / 4;  ///< Thread t of a quad has slots t, t + 4 and so on.
using Sums = float[PooledStem::kColumns / 2];
using Slots = float[kOwnSlots][2];

/// A thread's cell in two rows of the input, which are as many as one more row of sums needs.
template <class Float>
class CellPair {
 public:
  /// Rows from `end_y` on are not needed.
  ANYFER_INLINE void load(const PooledStem& stem, Pixel first_tap, int pair, int end_y) {
    const Image& input = stem.input;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pixel at = first_tap + Pixel{0, 2 * pair + i / 2, 2 * static_cast<int>(threadIdx.x) + i % 2};
      const bool exists = at.is_inside({input.size.image, end_y, input.size.x});
      const auto* from = static_cast<const Float*>(input.data) + static_cast<int>(input.offset(at));
#pragma unroll
      for (int channel = 0; channel < PooledStem::kInputs; ++channel) {
        pixels_[i][channel] = Float{};
        if (exists && channel < stem.inputs) pixels_[i][channel] = from[channel * input.channel_stride];
      }
    }
  }

  ANYFER_INLINE void store(const PooledStem& stem, int pair, InfinityWatch& watch) const {
    float cells[2][kVectorHalves] = {};
#pragma unroll
    for (int i = 0; i < 4 * PooledStem::kInputs; ++i)
      cells[i % 4 / 2][i % 2 * PooledStem::kCellChannels + i / 4] = pixels_[i % 4][i / 4];
    if (stem.steps.exists()) {
#pragma unroll
      for (int i = 0; i < 4 * PooledStem::kInputs; ++i) {
        float& number = cells[i % 4 / 2][i % 2 * PooledStem::kCellChannels + i / 4];
        number = stem.steps.steps(number);
      }
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Vector cell = Vector::of(cells[row]);
      watch.see(cell);
      shared<Vector>((2 * pair + row) % PooledStem::kRingRows * PooledStem::kRowBytes)[threadIdx.x] = cell;
    }
  }

 private:
  Float pixels_[4][PooledStem::kInputs];
};

/// Calls use(slot among the thread's, channel of its two, the maximum of its columns). So many `columns` exist.
template <class Use>
ANYFER_INLINE void pool_across(Sums& sums, int columns, const Use& use) {
  const int in_quad = threadIdx.x % 4;
  if (columns < PooledStem::kColumns) {
#pragma unroll
    for (int i = 0; i < PooledStem::kColumns / 2; ++i) {
      if (i / 4 * 8 + i % 2 >= columns - 2 * in_quad) sums[i] = -INFINITY;
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * kOwnSlots; ++i) {
    const float before = i < 2 ? -INFINITY : sums[2 * i - 3];
    const float left = __shfl_sync(kWholeWarp, in_quad == 3 ? before : sums[2 * i + 1], in_quad + 3, 4);
    use(i / 2, i % 2, fmaxf(left, fmaxf(sums[2 * i], sums[2 * i + 1])));
  }
}

ANYFER_INLINE void store_row(const PooledStem& stem, const PooledStem::Band& band, int row, const float4& table,
                             const Slots& slots, InfinityWatch& watch) {
  const int channel = PooledStem::first_output(threadIdx.x), first_slot = threadIdx.x % 4;
  const int offset = static_cast<int>(stem.output.offset(band.slot + Pixel{0, row, first_slot})) + channel;
  const auto finished = [&](int slot, int half) {
    const float x = half == 0 ? fmaf(slots[slot][0], table.x, table.y) : fmaf(slots[slot][1], table.z, table.w);
    return fminf(fmaxf(x, stem.low), stem.high);
  };
  with_elements(stem.output, [&]<class Element>(Element* data) {
#pragma unroll
    for (int slot = 0; slot < kOwnSlots; ++slot) {
      const bool exists = stem.stores(band, first_slot + 4 * slot) && channel < stem.outputs;
      Element* to = data + (offset + 4 * slot * stem.output.strides.x);
      if constexpr (kIsByte<Element>) {
        const float four[] = {finished(slot, 0), finished(slot, 1), 0, 0};
        Bytes<2>{as_bytes<4>(stem.line, four).words[0]}.store_if(exists, to);
      } else {
        const auto both = Halves<2>::of({finished(slot, 0), finished(slot, 1)});
        both.store_if(exists, to);
        if (exists) watch.see(both);
      }
    }
  });
}

template <class Float, int kSide>
ANYFER_INLINE void run(const PooledStem& stem) {
  constexpr int kRowSteps = PooledStem::row_steps(kSide), kSteps = kSide * kRowSteps, kWindowPairs = (kSide + 1) / 2;
  Vector weights[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    weights[step] = static_cast<const Vector*>(stem.weights)[step * PooledStem::kThreads + threadIdx.x];
  const float4 table = __ldg(reinterpret_cast<const float4*>(stem.table) + PooledStem::first_output(threadIdx.x) / 2);
  const PooledStem::Band band = stem.band(blockIdx.x);
  const int last_row = 2 * band.rows, end_y = min(stem.input.size.y, band.tap.y + 2 * last_row + kSide);
  const uint32_t ring = __shfl_sync(kWholeWarp, shared_address(), 0);
  wait_for_inputs();

  InfinityWatch watch;
  CellPair<Float> first[kWindowPairs], next;
#pragma unroll
  for (int pair = 0; pair < kWindowPairs; ++pair) first[pair].load(stem, band.tap, pair, end_y);
  next.load(stem, band.tap, kWindowPairs, end_y);
#pragma unroll
  for (int pair = 0; pair < kWindowPairs; ++pair) first[pair].store(stem, pair, watch);

  Slots held = {};
#pragma unroll 1
  for (int row = 0; row <= last_row; ++row) {
    Sums sums = {};
    pin(sums);
    publish_shared_memory();
    __syncthreads();
    begin_products();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint32_t cells = ring + (2U * row + step / kRowSteps) % PooledStem::kRingRows * PooledStem::kRowBytes;
      start_product(sums, weights[step].pairs, Descriptor::overlapping(cells).plus_vectors(step % kRowSteps * 2));
    }
    commit_products();
    next.store(stem, row + kWindowPairs, watch);
    next.load(stem, band.tap, row + kWindowPairs + 1, end_y);
    wait_for_products<0>();
    pin(sums);

    const bool exists = static_cast<unsigned>(band.sum.y + row) < stem.sums.y;
    const int columns = exists ? stem.sums.x - band.sum.x : 0;
    if (row % 2 == 1) {
      pool_across(sums, columns, [&](int slot, int half, float x) { held[slot][half] = fmaxf(held[slot][half], x); });
    } else {
      Slots pooled;
      pool_across(sums, columns, [&](int slot, int half, float x) {
        pooled[slot][half] = fmaxf(held[slot][half], x);
        held[slot][half] = x;
      });
      if (row > 0) store_row(stem, band, row / 2 - 1, table, pooled, watch);
    }
  }
  watch.report(stem.output.overflow);
}

}  // namespace

#define ANYFER_DEFINE(name, ...)                                                                       \
  extern "C" __global__ void __maxnreg__(PooledStem::kRegisters) name(ANYFER_PARAMS PooledStem stem) { \
    run<__VA_ARGS__>(stem);                                                                            \
  }
#define ANYFER_DEFINE_BOTH(side)                 \
  ANYFER_DEFINE(pooled_stem_##side, float, side) \
  ANYFER_DEFINE(pooled_stem_##side##_of_halves, __half, side)
ANYFER_POOLED_STEMS(ANYFER_DEFINE_BOTH)

}  // namespace anyfer::cuda::pooled_stem
