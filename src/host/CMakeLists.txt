anyfer_module(host PUBLIC anyfer_core PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS} FOLDERS usage)
# No time is spent here at run time.
target_compile_options(anyfer_host PRIVATE -Og)
