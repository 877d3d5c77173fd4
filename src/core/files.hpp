#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace anyfer {

/// The whole file. Fails, naming it, if it cannot be read, is empty or holds more than `max_bytes`.
std::vector<std::byte> read_file(const std::string& path, size_t max_bytes);

/// Replaces the file with `bytes`, or fails and leaves it as it was.
void write_file(const std::string& path, std::span<const std::byte> bytes);

/// ${XDG_CACHE_HOME:-~/.cache}/anyfer. It may not exist, or not be writable.
std::string cache_folder();

}  // namespace anyfer
