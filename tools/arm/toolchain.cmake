# Cross-compiles for aarch64 with Clang, against the sysroot of tools/arm/sysroot.sh. ./dev arm sets CMAKE_SYSROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_LINKER_TYPE LLD)
set(CMAKE_CROSSCOMPILING_EMULATOR ${CMAKE_SYSROOT}/qemu -L ${CMAKE_SYSROOT} -cpu cortex-a76)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(PKG_CONFIG_USE_CMAKE_PREFIX_PATH OFF)
set(PKG_CONFIG_ARGN --dont-define-prefix)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

# The packages for which the sysroot has no CMake files.
foreach(package CLI11 fmt hwy miniz protobuf yaml-cpp)
  set(${package}_DIR ${CMAKE_CURRENT_LIST_DIR}/packages)
endforeach()
