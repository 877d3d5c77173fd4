# Every build compiles the targets, so that they keep up with the code. Only `./dev fuzz` links them with libFuzzer.
foreach(format onnx engine formats)
  add_library(${format}_fuzz_target OBJECT ${format}_fuzzer.cpp)
  target_link_libraries(${format}_fuzz_target PUBLIC fuzz_exercise)
  if(ANYFER_FUZZ)
    add_executable(${format}_fuzzer)
    target_link_libraries(${format}_fuzzer PRIVATE ${format}_fuzz_target -fsanitize=fuzzer)
  endif()
endforeach()

add_library(fuzz_exercise STATIC exercise.cpp)
target_link_libraries(fuzz_exercise PUBLIC anyfer_engine anyfer_import anyfer_operators anyfer_passes)
