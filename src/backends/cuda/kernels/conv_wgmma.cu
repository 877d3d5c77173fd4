#include "backends/cuda/kernels/conv_wgmma.cuh"

namespace anyfer::cuda::wgmma {

using Element = __half;
#define ANYFER_NAME(name) name
ANYFER_WGMMA_CONVS(ANYFER_DEFINE_CONV)
ANYFER_ENDED_WGMMA_CONVS(ANYFER_DEFINE_ENDED)
ANYFER_HOLDING_WGMMA_CONVS(ANYFER_DEFINE_HOLDING)
ANYFER_JOINED_WGMMA_CONVS(ANYFER_DEFINE_JOINED)
ANYFER_WGMMA_CHAINS(ANYFER_DEFINE_CHAIN)

}  // namespace anyfer::cuda::wgmma
