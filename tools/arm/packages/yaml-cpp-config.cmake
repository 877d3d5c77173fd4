include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)
sysroot_library(yaml-cpp::yaml-cpp yaml-cpp)
