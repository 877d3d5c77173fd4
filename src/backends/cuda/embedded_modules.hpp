#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace anyfer::cuda {

/// One file of kernels/, compiled for one architecture.
struct EmbeddedModule {
  std::string_view name;
  int architecture = 0;               ///< 86 stands for compute capability 8.6.
  std::span<const std::byte> fatbin;  ///< Compressed with Zstandard.
};

/// In order of architecture. The build writes this function.
std::vector<EmbeddedModule> embedded_modules();

}  // namespace anyfer::cuda
