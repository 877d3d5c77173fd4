include(${PROJECT_SOURCE_DIR}/cmake/CudaKernels.cmake)

anyfer_module(backends_cuda PUBLIC anyfer_backends PRIVATE ${CMAKE_DL_LIBS} FOLDERS offers offers/conv)
target_include_directories(anyfer_backends_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

anyfer_cuda_kernels(anyfer_backends_cuda
  EVERYWHERE detection indexing lanes plain_products pointwise windows
  TENSOR_CORES conv_mma conv_stem
  HOPPER conv_wgmma)
