find_package(yaml-cpp REQUIRED)

anyfer_module(host FOLDERS container usage
  PUBLIC anyfer_core ${CMAKE_DL_LIBS}
  PRIVATE nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
# No time is spent here at run time.
target_compile_options(anyfer_host PRIVATE -Og)
