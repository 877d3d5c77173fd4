#include <cstdlib>

#include "engine/container.hpp"
#include "engine/engine.hpp"
#include "exercise.hpp"

namespace anyfer {
namespace {

std::vector<std::byte> encode(const Engine& engine) {
  return encode_engine(engine.network, engine.defaults, engine.timings);
}

/// What was accepted must be accepted again once written, and then stay the same.
void check_round_trip(const Engine& engine) noexcept {  // NOLINT(bugprone-exception-escape)
  const std::vector<std::byte> written = encode(engine);
  if (encode(decode_engine(written)) != written) std::abort();
}

}  // namespace
}  // namespace anyfer

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace anyfer;
  const Bytes given = std::as_bytes(std::span(data, size));
  std::vector<std::byte> file(given.begin(), given.end());
  seal(file);  // Or every mutation would stop at the checksum.
  try {
    const Engine engine = decode_engine(file);
    check_round_trip(engine);
    testing::exercise(engine.network, size);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
