# The commands are in the library, so that a release holds the engine and its kernels once.
add_executable(anyfer main.cpp)
target_include_directories(anyfer PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(anyfer PRIVATE anyfer::anyfer)
