#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace anyfer::vulkan {

/// kernels/`name`.comp as SPIR-V.
struct EmbeddedShader {
  std::string_view name;
  bool needs_f16, is_least;           ///< Which of its variants: see kernels/common.glsl.
  std::span<const std::byte> packed;  ///< See unpack_code().
};

/// Defined by cmake/VulkanShaders.cmake.
std::vector<EmbeddedShader> embedded_shaders();

}  // namespace anyfer::vulkan
