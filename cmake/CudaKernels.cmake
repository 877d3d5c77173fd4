# Compiles CUDA kernels ahead of time and embeds them. Host code never meets nvcc, nor links a CUDA library.

find_package(CUDAToolkit 12.8 REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/EmbeddedCode.cmake)

# It only preprocesses device code, so a cross-build names one for the machine that builds.
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()

set(ANYFER_CUDA_ARCHITECTURES native CACHE STRING "native (this machine's GPUs), all, or a list such as 75;86")

if(CMAKE_CXX_COMPILER_LAUNCHER STREQUAL "ccache")
  set(nvcc ccache prefix_command=${CMAKE_CURRENT_LIST_DIR}/compile_to_fatbin.sh ${CUDAToolkit_NVCC_EXECUTABLE} -c)
else()
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin)
endif()

# The architectures to build. A GPU also runs the code of an earlier minor version, so 60 serves 61, and 80 serves 86 and 89.
function(anyfer_cuda_architectures result)
  set(wanted ${ANYFER_CUDA_ARCHITECTURES})
  if(wanted STREQUAL "all")
    set(wanted 60 70 75 80 90 100 120)
  elseif(wanted STREQUAL "native")
    cmake_path(GET CUDAToolkit_NVCC_EXECUTABLE PARENT_PATH tools)
    execute_process(COMMAND ${tools}/__nvcc_device_query OUTPUT_VARIABLE found ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+" wanted "${found}")
    list(FILTER wanted INCLUDE REGEX "^([6-9][0-9]|1[0-9][0-9])$")
  endif()
  list(REMOVE_DUPLICATES wanted)
  list(SORT wanted COMPARE NATURAL)
  set(${result} ${wanted} PARENT_SCOPE)
endfunction()

# anyfer_cuda_code(RESULT ARCHITECTURE ALL_ARCHITECTURES...)
# With PTX beside the machine code, the driver can compile a module for a later GPU. But PTX is over half of a module, so
# it is left out where the next architecture is built too. Those of ANYFER_CUDA_GENERATION always keep theirs.
function(anyfer_cuda_code result architecture)
  set(after_70 75)
  set(after_90 100)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(after_100 120) # 110 is Jetson Thor.
  endif()
  set(code "[sm_${architecture},compute_${architecture}]")
  if(DEFINED after_${architecture} AND "${after_${architecture}}" IN_LIST ARGN)
    set(code sm_${architecture})
  endif()
  set(${result} "arch=compute_${architecture},code=${code}" PARENT_SCOPE)
endfunction()

# anyfer_cuda_kernels(TARGET EVERYWHERE names... TENSOR_CORES names... HOPPER names...)
# Builds kernels/NAME.cu for each architecture that it suits, and defines embedded_modules() in TARGET.
function(anyfer_cuda_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EVERYWHERE;TENSOR_CORES;HOPPER")
  anyfer_cuda_architectures(architectures)
  message(STATUS "CUDA architectures: ${architectures}")
  set(declarations "")
  set(entries "")
  foreach(architecture ${architectures})
    set(names ${arg_EVERYWHERE})
    anyfer_cuda_code(code ${architecture} ${architectures})
    if(architecture GREATER_EQUAL 75)
      list(APPEND names ${arg_TENSOR_CORES})
    endif()
    if(architecture EQUAL 90)
      list(APPEND names ${arg_HOPPER})
    endif()
    foreach(name ${names})
      set(target_code "${code}")
      if(name IN_LIST arg_HOPPER)
        set(target_code "arch=compute_90a,code=sm_90a")
      endif()
      set(symbol anyfer_cuda_${name}_${architecture})
      set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${name}_${architecture}.fatbin)
      add_custom_command(OUTPUT ${fatbin} ${fatbin}.zst DEPENDS kernels/${name}.cu DEPFILE ${fatbin}.d VERBATIM
        COMMAND ${nvcc} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20 -O3 "-gencode=${target_code}"
          --no-compress --expt-relaxed-constexpr -Wno-deprecated-gpu-targets -I${PROJECT_SOURCE_DIR}/src
          -MD -MF ${fatbin}.d -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${name}.cu
        COMMAND ${ANYFER_PACK_CODE} ${fatbin})
      anyfer_embed(${target} ${symbol} ${fatbin}.zst)
      string(APPEND declarations "extern \"C\" const std::byte ${symbol}[], ${symbol}_end[];\n")
      string(APPEND entries "      {\"${name}\", ${architecture}, {${symbol}, ${symbol}_end}},\n")
    endforeach()
  endforeach()

  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_modules.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "backends/cuda/embedded_modules.hpp"

@declarations@
std::vector<anyfer::cuda::EmbeddedModule> anyfer::cuda::embedded_modules() {
  return {
@entries@  };
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
