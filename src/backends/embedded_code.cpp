#include "backends/embedded_code.hpp"

#include <zstd.h>

#include "core/error.hpp"

namespace anyfer {

std::vector<std::byte> unpack_code(std::span<const std::byte> packed) {
  std::vector<std::byte> code(ZSTD_getFrameContentSize(packed.data(), packed.size()));
  if (ZSTD_decompress(code.data(), code.size(), packed.data(), packed.size()) != code.size())
    fail("the kernels in this program are damaged");
  return code;
}

}  // namespace anyfer
