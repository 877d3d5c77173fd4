#include "import/companions.hpp"

#include <filesystem>
#include <fstream>

#include "core/error.hpp"

namespace anyfer {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxBytes = uintmax_t{16} << 30;

/// Unlike read_file, this takes an empty file, as a model without weights has, and never waits on a pipe.
std::optional<std::string> read_regular_file(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) return std::nullopt;
  if (size > kMaxBytes) fail("{} is larger than the limit of {} GiB", path.string(), kMaxBytes >> 30);
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), size)) fail("{} cannot be read", path.string());
  return contents;
}

}  // namespace

std::string Companions::require(const std::string& name, std::string_view role) const {
  if (stem.empty()) fail("its {} are in another file, so the model must be loaded from its path", role);
  std::optional<std::string> contents = read(name);
  if (!contents) fail("its {} file {} is missing; put it beside the model", role, name);
  return std::move(*contents);
}

Companions companions_of(const std::string& path, Paths* files_read) {
  return {fs::path(path).stem(), [=](const std::string& name) {
            const fs::path file = fs::path(path).parent_path() / name;
            std::optional<std::string> contents = path.empty() ? std::nullopt : read_regular_file(file);
            if (contents && files_read) files_read->insert(file);
            return contents;
          }};
}

}  // namespace anyfer
