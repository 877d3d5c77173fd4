#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace anyfer {

/// Unpacks GPU code that cmake/EmbeddedCode.cmake compressed. The result is aligned for SPIR-V's words.
std::vector<std::byte> unpack_code(std::span<const std::byte> packed);

}  // namespace anyfer
