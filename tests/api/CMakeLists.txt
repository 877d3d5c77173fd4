anyfer_tests(api anyfer::anyfer)

# The examples are built from an installed tree. These targets only give the linter their flags.
find_package(CUDAToolkit REQUIRED)
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cpp)
add_library(example_flags OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(example_flags PRIVATE anyfer::anyfer CUDA::toolkit)

add_test(NAME installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(installed PROPERTIES SKIP_RETURN_CODE 77)
