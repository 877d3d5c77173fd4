find_package(miniz REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(pugixml REQUIRED)
find_package(yaml-cpp REQUIRED)

# The generated code is a library of its own, so that its header counts as a system header and our checks skip it.
foreach(format onnx tensorflow)
  add_library(anyfer_${format}_schema STATIC ${format}/schema.proto)
  protobuf_generate(TARGET anyfer_${format}_schema IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(anyfer_${format}_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(anyfer_${format}_schema PUBLIC protobuf::libprotobuf-lite)
endforeach()

anyfer_module(import FOLDERS onnx openvino tensorflow tflite
              PUBLIC anyfer_graph
              PRIVATE anyfer_onnx_schema anyfer_tensorflow_schema miniz::miniz nlohmann_json::nlohmann_json
                      pugixml::pugixml yaml-cpp::yaml-cpp)

# Importers mostly build layers, so more optimisation would cost compile time and size for nothing.
target_compile_options(anyfer_import PRIVATE -Og)
# These go over every weight.
set_source_files_properties(onnx/tensors.cpp packed_numbers.cpp tensorflow/checkpoint.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_compile_options(anyfer_tensorflow_schema PRIVATE -O1)
