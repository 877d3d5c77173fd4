cmake_minimum_required(VERSION 3.25)
project(anyfer VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON) # So that checkouts share the compiler's cache.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

include(CTest)
include(cmake/Modules.cmake)
# Before the sanitizers, whose run times have threads too: without -pthread, builds would not share the compiler's cache.
set(THREADS_PREFER_PTHREAD_FLAG ON) # Else only a second configuration adds it, and everything is compiled again.
find_package(Threads REQUIRED)
include(cmake/Sanitizers.cmake)

find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# A folder may depend only on those before it.
foreach(folder core host graph import engine operators passes backends backends/cpu backends/cuda backends/dla backends/vulkan runtime serving media diagnose vision quantise pipeline server cli api program)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
    add_subdirectory(src/${folder})
  endif()
endforeach()

# These plan each new input shape, in many small functions. As the library exports none, the compiler may inline them.
foreach(module core graph operators passes backends backends_cpu backends_cuda runtime)
  if(TARGET anyfer_${module})
    target_compile_options(anyfer_${module} PRIVATE -fno-semantic-interposition)
  endif()
endforeach()

if(BUILD_TESTING)
  add_subdirectory(tests)
  add_subdirectory(tools/fit_costs)
endif()

include(cmake/Install.cmake)
include(cmake/Dist.cmake)
