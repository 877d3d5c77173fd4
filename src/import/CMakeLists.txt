find_package(protobuf CONFIG REQUIRED)

# The generated code is a library of its own, so that its header counts as a system header and our checks skip it.
add_library(anyfer_onnx_schema STATIC onnx/schema.proto)
protobuf_generate(TARGET anyfer_onnx_schema IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(anyfer_onnx_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(anyfer_onnx_schema PUBLIC protobuf::libprotobuf-lite)

anyfer_module(import PUBLIC anyfer_graph PRIVATE anyfer_onnx_schema FOLDERS onnx)
