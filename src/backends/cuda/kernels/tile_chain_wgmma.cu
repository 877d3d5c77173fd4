// The chain of params/tile_chain.hpp on wgmma, which takes the pixels from registers and the weights from shared
// memory.

#include "backends/cuda/kernels/hopper.cuh"
#include "backends/cuda/kernels/tile_chain.cuh"

namespace anyfer::cuda {
namespace {

#pragma nv_diag_suppress 177  // Not every width is used with bytes.
#define ANYFER_LEFT_16 "%10, %11, %12, %13"
#define ANYFER_LEFT_48 "%26, %27, %28, %29"
ANYFER_DEFINE_REGISTER_PRODUCT(16)
ANYFER_DEFINE_REGISTER_PRODUCT(32)
ANYFER_DEFINE_REGISTER_PRODUCT(48)
ANYFER_DEFINE_REGISTER_PRODUCT(64)
ANYFER_DEFINE_REGISTER_PRODUCT(80)

struct Warpgroup {
  static constexpr int kWarps = 4, kFragments = 1;

  /// wgmma reads shared memory as the copy engine does.
  ANYFER_INLINE static void publish_weights() {
    commit_copies();
    wait_for_copies(0);
    publish_shared_memory();
  }

  template <int kSteps, int kColumns, class Sum, class Fetch>
  ANYFER_INLINE static void multiply(Sums<kColumns, Sum> (&fragments)[1], uint32_t weights, const Fetch& fetch) {
    constexpr int kGroup = 3;  // One group's pixels load while those before are multiplied.
    const Descriptor filters = Descriptor::blocked(weights);
    uint32_t pixels[kSteps][4];
    pin(fragments[0].sums);
#pragma unroll
    for (int first = 0; first < kSteps; first += kGroup) {
#pragma unroll
      for (int step = first; step < first + kGroup; ++step) {
        if (step < kSteps) fetch(step, 0, pixels[step]);
      }
      begin_products();
#pragma unroll
      for (int step = first; step < first + kGroup; ++step) {
        if (step < kSteps)
          start_product(fragments[0].sums, pixels[step], filters.plus_bytes(step * kColumns * kColumnStepBytes));
      }
      commit_products();
      if (first >= 2 * kGroup && first + kGroup < kSteps) wait_for_products<2>();  // Frees the oldest's registers.
    }
    wait_for_products<0>();
    pin(fragments[0].sums);
  }
};

}  // namespace

using namespace chain_patterns;

#define ANYFER_DEFINE(name, pattern, registers, ...)                                                   \
  extern "C" __global__ void __maxnreg__(registers) tile_chain_##name(ANYFER_PARAMS TileChain chain) { \
    run_tile_chain<Warpgroup, pattern>(chain);                                                         \
  }
ANYFER_TILE_CHAINS(ANYFER_DEFINE)

}  // namespace anyfer::cuda
