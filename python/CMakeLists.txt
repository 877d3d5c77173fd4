# The Python package's extension module. It is a project of its own, built against an installed anyfer like any other
# user of the library.
cmake_minimum_required(VERSION 3.25)
project(anyfer_python LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(anyfer CONFIG REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3 CONFIG REQUIRED)

# With nanobind's core in a package of its own, one module serves every Python from 3.10 on.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(_native PRIVATE -Wall -Wextra)
target_link_libraries(_native PRIVATE anyfer::anyfer)
