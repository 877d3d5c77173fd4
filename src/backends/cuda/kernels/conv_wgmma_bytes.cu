#include "backends/cuda/kernels/conv_wgmma.cuh"

namespace anyfer::cuda::wgmma {

using Element = uint8_t;
#define ANYFER_NAME(name) name##_i8
ANYFER_WGMMA_CONVS(ANYFER_DEFINE_CONV)
ANYFER_ENDED_WGMMA_CONVS(ANYFER_DEFINE_ENDED)
ANYFER_JOINED_WGMMA_CONVS(ANYFER_DEFINE_JOINED)
ANYFER_WGMMA_CHAINS(ANYFER_DEFINE_CHAIN)

}  // namespace anyfer::cuda::wgmma
