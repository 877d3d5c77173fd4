include(${PROJECT_SOURCE_DIR}/cmake/CudaKernels.cmake)

anyfer_module(backends_cuda PUBLIC anyfer_backends PRIVATE ${CMAKE_DL_LIBS} FOLDERS offers offers/attention offers/conv offers/tile_chain video)
find_path(NVCUVID_INCLUDE_DIR dynlink_nvcuvid.h PATH_SUFFIXES ffnvcodec REQUIRED)
target_include_directories(anyfer_backends_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NVCUVID_INCLUDE_DIR})

anyfer_cuda_kernels(anyfer_backends_cuda
  EVERYWHERE attention_plain conv_floats depthwise detection indexing jpeg lanes normalise plain_products pointwise pointwise_columns pointwise_vectors sampling windows
  TENSOR_CORES attention_mma conv_direct conv_mma conv_mma_bytes conv_stem matmul_mma tile_chain_mma
  HOPPER attention_wgmma back_to_back conv_wgmma conv_wgmma_bytes conv_wgmma_neighbours pooled_stem tile_chain_wgmma)
