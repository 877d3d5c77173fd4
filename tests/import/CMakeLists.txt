# The operators' tests write ONNX files too.
add_library(test_onnx_files STATIC support/onnx_file.cpp)
target_link_libraries(test_onnx_files PUBLIC anyfer_import anyfer_onnx_schema test_support)

anyfer_tests(import anyfer_import anyfer_operators anyfer_passes anyfer_runtime test_onnx_files)
