#include "backends/vulkan/cache_file.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"

namespace anyfer::vulkan {
namespace {

constexpr size_t kMaxBytes = size_t{64} << 20;

using Checksum = std::array<std::byte, sizeof(uint64_t)>;

Checksum checksum_of(std::span<const std::byte> bytes) {
  return std::bit_cast<Checksum>(XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace

std::optional<std::vector<std::byte>> read_cache_file(const std::string& path) {
  try {
    std::vector<std::byte> bytes = read_file(path, kMaxBytes);
    const size_t size = bytes.size() - std::min(bytes.size(), sizeof(Checksum));
    if (!std::ranges::equal(checksum_of(std::span(bytes).first(size)), std::span(bytes).subspan(size)))
      return std::nullopt;
    bytes.resize(size);
    return bytes;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool write_cache_file(const std::string& path, std::vector<std::byte> bytes) {
  std::ranges::copy(checksum_of(bytes), std::back_inserter(bytes));
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  try {
    write_file(path, bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace anyfer::vulkan
