// The chains of params/tile_chain.hpp on mma.sync. Hopper has its own.

#include "backends/cuda/kernels/tile_chain.cuh"

namespace anyfer::cuda {
namespace {

/// Its fragments share each load of weights.
template <int kCount>
struct ChainWarp {
  static constexpr int kWarps = 1, kFragments = kCount;

  ANYFER_INLINE static void publish_weights() {}

  template <int kSteps, int kColumns, class Sum, class Fetch>
  ANYFER_INLINE static void multiply(Sums<kColumns, Sum> (&fragments)[kFragments], uint32_t weights,
                                     const Fetch& fetch) {
    weights += threadIdx.x % kWarpThreads * kVectorBytes;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      uint32_t pixels[kFragments][4];
#pragma unroll
      for (int i = 0; i < kFragments; ++i) fetch(step, i, pixels[i]);
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        uint32_t filters[4];
        load_matrices(filters, weights + (step * kColumns + column) * kColumnStepBytes);
#pragma unroll
        for (int i = 0; i < kFragments; ++i) {
          cuda::multiply(fragments[i].sums + column / 2, pixels[i], filters[0], filters[1]);
          cuda::multiply(fragments[i].sums + column / 2 + 4, pixels[i], filters[2], filters[3]);
        }
      }
    }
  }
};

}  // namespace

#if __CUDA_ARCH__ != 900
using namespace chain_patterns;

#define ANYFER_DEFINE(name, pattern, wgmma_registers, rows, registers)                                 \
  extern "C" __global__ void __maxnreg__(registers) tile_chain_##name(ANYFER_PARAMS TileChain chain) { \
    run_tile_chain<ChainWarp<(rows) / 16>, pattern>(chain);                                            \
  }
ANYFER_TILE_CHAINS(ANYFER_DEFINE)
#endif

}  // namespace anyfer::cuda
