# A project of its own, which needs an installed anyfer: cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(anyfer_examples LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(anyfer REQUIRED)
link_libraries(anyfer::anyfer)

add_executable(one_layer one_layer.cpp)
add_executable(detect detect.cpp)
add_executable(detect_c detect.c)

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  add_executable(cuda_stream cuda_stream.cpp)
  target_link_libraries(cuda_stream CUDA::cudart_static)
endif()
