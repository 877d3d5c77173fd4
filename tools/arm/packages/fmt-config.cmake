include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)
sysroot_library(fmt::fmt fmt)
