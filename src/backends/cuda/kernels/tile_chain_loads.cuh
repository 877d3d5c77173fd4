#pragma once

// How a team of params/tile_chain.hpp loads a tile's patches. Every loop has the same length in all lanes of a warp,
// which lets the compiler keep the parameters in uniform registers.

#include "backends/cuda/kernels/mma.cuh"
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
class PatchColumn {
 public:
  ANYFER_INLINE void aim(const ChainLoad& load, const Team& team, Pixel tile, bool is_thin) {
    const ChainLoad::Share share = load.share(team.thread(), tile, is_thin);
    const bool exists = (static_cast<unsigned>(share.from.x) < load.image.size.x) & (share.channel < load.channels);
    y_ = exists ? share.from.y : -kChainLongestSide;
    rows_ = team.thread() < load.shares ? load.rows - share.row : 0;
    from_ = static_cast<int>(load.image.offset(share.from)) + share.channel;
    to_ = team.memory + share.place;
    asm volatile("" : "+r"(y_), "+r"(rows_), "+r"(from_), "+r"(to_));  // Worked out before any wait.
  }

  ANYFER_INLINE void copy_vectors(const ChainLoad& load) {
    const int step = load.rows_at_once;
#pragma unroll 1
    for (int row = 0; row < load.rows;) {
#pragma unroll
      for (int i = 0; i < 2; ++i, row += step, from_ += step * load.image.strides.y, to_ += step * load.row_bytes)
        copy_vector_if(row < rows_, to_, static_cast<const __half*>(load.image.data) + from_, is_in_image(load, row));
    }
  }

  template <class Element>
  ANYFER_INLINE void copy_planes(const ChainLoad& load, InfinityWatch& watch) {
    struct alignas(kChainThinRun * sizeof(Element)) Run {
      Element at[kChainThinRun];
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
          const auto* from = static_cast<const Element*>(load.image.data) + (from_ + plane * load.image.channel_stride);
          if (is_wanted) planes[i][plane] = *reinterpret_cast<const Run*>(from);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, to_ += step * load.row_bytes) {
        const Run* runs = planes[i];
#pragma unroll
        for (int x = 0; x < kChainThinRun; x += 2) {
          const Vector both = Vector::of({runs[0].at[x], runs[1].at[x], runs[2].at[x], 0, runs[0].at[x + 1],
                                          runs[1].at[x + 1], runs[2].at[x + 1], 0});
          if (first + i * step < rows_) shared<Vector>(to_)[x / 2] = both;
          watch.see(both);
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
};

/// With `is_first`, it waits for the kernel's inputs as late as it can.
template <int kInputs, bool kIsThin>
ANYFER_INLINE void load_tile(const TileChain& chain, const Team& team, Pixel tile, bool is_first,
                             InfinityWatch& watch) {
  PatchColumn columns[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) columns[i].aim(chain.loads[i], team, tile, kIsThin);
  if (is_first) wait_for_inputs();
  if constexpr (kIsThin) {
    const ChainLoad& load = chain.loads[0];
    load.image.dtype == DType::f32 ? columns[0].template copy_planes<float>(load, watch)
                                   : columns[0].template copy_planes<__half>(load, watch);
  } else {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) columns[i].copy_vectors(chain.loads[i]);
  }
  commit_copies();
  wait_for_copies(0);
}

}  // namespace anyfer::cuda
