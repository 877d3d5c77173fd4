#include "core/files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "core/error.hpp"

namespace anyfer {
namespace {

/// Returns 0 or the system's error code.
int write_all(const std::string& path, std::span<const std::byte> bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  if (!file) return errno;
  const int error = bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() ? 0 : errno;
  return std::fclose(file) == 0 ? error : errno;
}

}  // namespace

std::vector<std::byte> read_file(const std::string& path, size_t max_bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail("{}: {}", path, std::strerror(errno));

  // A pipe has no size, so reading goes on until it ends or passes the limit.
  std::vector<std::byte> bytes;
  size_t size = 0;
  while (size == bytes.size()) {
    const size_t at_least = std::max<size_t>(size, status.st_size);
    if (at_least > max_bytes) fail("{}: the file is larger than the limit of {} MiB", path, max_bytes >> 20);
    bytes.resize(std::min(std::max(at_least, 2 * size), max_bytes) + 4096);
    size += std::fread(bytes.data() + size, 1, bytes.size() - size, file.get());
  }
  if (std::ferror(file.get())) fail("{}: {}", path, std::strerror(errno));
  if (size == 0) fail("{}: the file is empty", path);
  bytes.resize(size);
  return bytes;
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  int error = 0;
  if (fs::is_other(path, ignored)) {
    error = write_all(path, bytes);  // A device or a pipe must be written to, not replaced.
  } else {
    const std::string target = fs::exists(path, ignored) ? fs::canonical(path).string() : path;
    // The target's own name may be too long to add anything to.
    const std::string partial =
        fs::path(target).replace_filename(text("anyfer-{:x}.{}.part", std::hash<std::string>()(target), getpid()));
    error = write_all(partial, bytes);
    if (error == 0 && std::rename(partial.c_str(), target.c_str()) != 0) error = errno;
    if (error != 0) std::remove(partial.c_str());
  }
  if (error != 0) fail("{}: cannot write: {}", path, std::strerror(error));
}

std::string cache_folder() {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  return cache && *cache ? text("{}/anyfer", cache) : text("{}/.cache/anyfer", home ? home : "");
}

}  // namespace anyfer
