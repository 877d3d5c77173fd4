#include "backends/cuda/kernels/conv_mma.cuh"

namespace anyfer::cuda::mma {

using Element = uint8_t;
#define ANYFER_NAME(name) name##_i8
ANYFER_MMA_CONVS(ANYFER_DEFINE_CONV)
ANYFER_ENDED_MMA_CONVS(ANYFER_DEFINE_ENDED)

}  // namespace anyfer::cuda::mma
