#pragma once

// How a team of params/tile_chain.hpp loads a tile's patches. Every loop has the same length in all lanes of a warp,
// which lets the compiler keep the parameters in uniform registers.

#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/kernels/quick_bytes.cuh"
#include "backends/cuda/params/tile_chain.hpp"

namespace anyfer::cuda {

struct Team {
  int number, warp, warps;
  int memory;        ///< An offset in shared memory.
  uint32_t address;  ///< Of all shared memory.

  ANYFER_INLINE int thread() const { return warp * kWarpThreads + static_cast<int>(threadIdx.x % kWarpThreads); }
  ANYFER_INLINE void synchronise() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + number), "r"(warps * kWarpThreads) : "memory");
  }
};

/// A thread's column of a patch.
template <class Element>
class PatchColumn {
 public:
  ANYFER_INLINE void aim(const ChainLoad& load, const Team& team, Pixel tile, bool is_thin) {
    const ChainLoad::Share share = load.share(team.thread(), tile, is_thin, kVectorBytes / sizeof(Element));
    const bool exists = (static_cast<unsigned>(share.from.x) < load.image.size.x) & (share.channel < load.channels);
    y_ = exists ? share.from.y : -kChainLongestSide;
    rows_ = team.thread() < load.shares ? load.rows - share.row : 0;
    from_ = static_cast<int>(load.image.offset(share.from)) + share.channel;
    to_ = team.memory + share.place;
    is_first_ = share.place == load.place + share.row * load.row_bytes;
    asm volatile("" : "+r"(y_), "+r"(rows_), "+r"(from_), "+r"(to_));  // Worked out before any wait.
  }

  ANYFER_INLINE void copy_vectors(const ChainLoad& load, uint32_t padding) {
    const int step = load.rows_at_once;
#pragma unroll 1
    for (int row = 0; row < load.rows;) {
#pragma unroll
      for (int i = 0; i < 2; ++i, row += step, from_ += step * load.image.strides.y, to_ += step * load.row_bytes) {
        const bool is_padding = kIsByte<Element> && !is_in_image(load, row);
        copy_vector_if(row < rows_ && !is_padding, to_, static_cast<const Element*>(load.image.data) + from_,
                       is_in_image(load, row));
        if (row < rows_ && is_padding) *shared<uint4>(to_) = {padding, padding, padding, padding};
      }
    }
  }

  template <class Float>
  ANYFER_INLINE void copy_planes(const ChainLoad& load, const ByteLine& line, InfinityWatch& watch) {
    struct alignas(kChainThinRun * sizeof(Float)) Run {
      Float at[kChainThinRun];
    };
    constexpr int kAtOnce = 5;  // All their loads are in flight before the first is stored.
    const int step = load.rows_at_once;
#pragma unroll 1
    for (int first = 0; first < load.rows; first += kAtOnce * step) {
      Run planes[kAtOnce][3] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, from_ += step * load.image.strides.y) {
        const bool is_wanted = (first + i * step < rows_) & is_in_image(load, first + i * step);
#pragma unroll
        for (int plane = 0; plane < 3; ++plane) {
          const auto* from = static_cast<const Float*>(load.image.data) + (from_ + plane * load.image.channel_stride);
          if (is_wanted) planes[i][plane] = *reinterpret_cast<const Run*>(from);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, to_ += step * load.row_bytes) {
        const Run* runs = planes[i];
#pragma unroll
        for (int x = 0; x < kChainThinRun; x += 2) {
          const float pixels[] = {runs[0].at[x],     runs[1].at[x],     runs[2].at[x],     0,
                                  runs[0].at[x + 1], runs[1].at[x + 1], runs[2].at[x + 1], 0};
          const bool exists = first + i * step < rows_;
          if constexpr (kIsByte<Element>) {
            const auto both = as_bytes<2 * kChainThinChannels>(line, pixels);
            auto* to = shared<Bytes<2 * kChainThinChannels>>(to_) + x;
            if (exists) to[0] = both;
            if (exists && (x > 0 || !is_first_)) to[-1] = both;
          } else {
            const Vector both = Vector::of(pixels);
            if (exists) shared<Vector>(to_)[x / 2] = both;
            watch.see(both);
          }
        }
      }
    }
  }

 private:
  ANYFER_INLINE bool is_in_image(const ChainLoad& load, int row) const {
    return static_cast<unsigned>(y_ + row) < load.image.size.y;
  }

  int y_;  ///< In the image. It is far above for a column that lies outside.
  int rows_, from_, to_;
  bool is_first_;  ///< Of the columns.
};

/// With `is_first`, it waits for the kernel's inputs as late as it can.
template <class Element, int kInputs, bool kIsThin>
ANYFER_INLINE void load_tile(const TileChain& chain, const Team& team, Pixel tile, bool is_first,
                             InfinityWatch& watch) {
  PatchColumn<Element> columns[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) columns[i].aim(chain.loads[i], team, tile, kIsThin);
  if (is_first) wait_for_inputs();
  if constexpr (kIsThin) {
    const ChainLoad& load = chain.loads[0];
    load.image.dtype == DType::f32 ? columns[0].template copy_planes<float>(load, chain.bytes.first, watch)
                                   : columns[0].template copy_planes<__half>(load, chain.bytes.first, watch);
  } else {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) columns[i].copy_vectors(chain.loads[i], chain.bytes.input_paddings[i]);
  }
  commit_copies();
  wait_for_copies(0);
}

}  // namespace anyfer::cuda
