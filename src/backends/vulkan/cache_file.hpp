#pragma once

// Files under the cache folder. Drivers trust a pipeline cache blindly, so each file ends in a checksum.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace anyfer::vulkan {

/// Nothing if the file is missing, damaged or has outgrown 64 MiB, in which case its contents are made afresh.
std::optional<std::vector<std::byte>> read_cache_file(const std::string& path);

/// Returns whether it succeeded.
bool write_cache_file(const std::string& path, std::vector<std::byte> bytes);

}  // namespace anyfer::vulkan
