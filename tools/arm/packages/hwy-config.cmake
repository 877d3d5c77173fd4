include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)
sysroot_library(hwy::hwy hwy)
