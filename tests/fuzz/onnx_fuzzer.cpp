#include "core/error.hpp"
#include "exercise.hpp"
#include "import/import.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace anyfer;
  try {
    // /dev/null is no folder, so no external data is ever found in it.
    testing::exercise(import_network("/dev/null/model.onnx", std::as_bytes(std::span(data, size))), size);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
