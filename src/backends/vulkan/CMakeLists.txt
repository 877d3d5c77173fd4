include(${PROJECT_SOURCE_DIR}/cmake/VulkanShaders.cmake)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

anyfer_module(backends_vulkan PUBLIC anyfer_backends PRIVATE PkgConfig::XXHASH Threads::Threads ${CMAKE_DL_LIBS}
  FOLDERS offers offers/conv)
target_include_directories(anyfer_backends_vulkan SYSTEM PUBLIC ${VULKAN_INCLUDE_DIR})

anyfer_vulkan_shaders(anyfer_backends_vulkan
  EVERYWHERE attention best_class conv_broadcast conv_simple conv_tiled gather grid_sample interpolate lanes letterbox
    matmul nms pointwise_floats pointwise_scalars scatter top_k windows
  MATRICES conv_matrix matrix_layout
  DOTS conv_broadcast conv_tiled)
