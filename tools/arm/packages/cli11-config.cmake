include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)
sysroot_library(CLI11::CLI11)
