#pragma once

// Products that a GPU rounds before the next addition, as the host does, so that the two agree to the last bit.

#include "core/dtype.hpp"

namespace anyfer {

#ifdef __CUDA_ARCH__
__device__ inline float unfused_product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double unfused_product(double a, double b) { return __dmul_rn(a, b); }
#else
ANYFER_HOST_DEVICE inline float unfused_product(float a, float b) { return a * b; }
ANYFER_HOST_DEVICE inline double unfused_product(double a, double b) { return a * b; }
#endif

}  // namespace anyfer
