#pragma once

#include <cuda.h>

#include <string_view>

namespace anyfer::cuda {

// cuda.h maps each name to the versioned symbol whose signature it declares.
#define ANYFER_CUDA_FUNCTIONS(X)    \
  X(cuInit)                         \
  X(cuDriverGetVersion)             \
  X(cuGetErrorName)                 \
  X(cuGetErrorString)               \
  X(cuDeviceGetCount)               \
  X(cuDeviceGet)                    \
  X(cuDeviceGetName)                \
  X(cuDeviceGetUuid)                \
  X(cuDeviceGetAttribute)           \
  X(cuDeviceTotalMem)               \
  X(cuDevicePrimaryCtxRetain)       \
  X(cuDevicePrimaryCtxRelease)      \
  X(cuDevicePrimaryCtxGetState)     \
  X(cuDevicePrimaryCtxSetFlags)     \
  X(cuCtxPushCurrent)               \
  X(cuCtxPopCurrent)                \
  X(cuModuleLoadData)               \
  X(cuModuleUnload)                 \
  X(cuModuleGetFunction)            \
  X(cuFuncSetAttribute)             \
  X(cuMemAlloc)                     \
  X(cuMemFree)                      \
  X(cuMemHostAlloc)                 \
  X(cuMemFreeHost)                  \
  X(cuMemcpyHtoDAsync)              \
  X(cuMemcpyDtoHAsync)              \
  X(cuMemcpyDtoDAsync)              \
  X(cuPointerGetAttributes)         \
  X(cuEventCreate)                  \
  X(cuEventDestroy)                 \
  X(cuEventRecord)                  \
  X(cuStreamWaitEvent)              \
  X(cuStreamCreate)                 \
  X(cuStreamDestroy)                \
  X(cuStreamSynchronize)            \
  X(cuLaunchKernel)                 \
  X(cuGraphCreate)                  \
  X(cuGraphDestroy)                 \
  X(cuGraphAddKernelNode)           \
  X(cuGraphKernelNodeSetAttribute)  \
  X(cuGraphAddDependencies)         \
  X(cuGraphInstantiate)             \
  X(cuGraphExecKernelNodeSetParams) \
  X(cuGraphExecDestroy)             \
  X(cuGraphLaunch)                  \
  X(cuTensorMapEncodeTiled)

/// The functions of libcuda, which is loaded on first use so that the program starts without it.
struct Driver {
#define ANYFER_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  ANYFER_CUDA_FUNCTIONS(ANYFER_DECLARE)
#undef ANYFER_DECLARE
  /// Null before CUDA 12.3, which brought programmatic edges to graphs.
  decltype(&::cuGraphAddDependencies_v2) cuGraphAddDependencies_v2 = nullptr;
  int version = 0;  ///< 12040 stands for CUDA 12.4.
};

/// The initialised driver. Fails with the reason, and what to do about it, if there is none.
const Driver& driver();

/// Fails with "cannot `action`" and the driver's reason, unless the result is success.
void check(CUresult result, std::string_view action);

}  // namespace anyfer::cuda
