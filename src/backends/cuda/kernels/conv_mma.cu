#include "backends/cuda/kernels/conv_mma.cuh"

namespace anyfer::cuda::mma {

using Element = __half;
#define ANYFER_NAME(name) name
ANYFER_MMA_CONVS(ANYFER_DEFINE_CONV)
ANYFER_ENDED_MMA_CONVS(ANYFER_DEFINE_ENDED)

}  // namespace anyfer::cuda::mma
