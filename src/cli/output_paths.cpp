#include "cli/output_paths.hpp"

#include <sys/stat.h>

#include <map>
#include <optional>

#include "core/error.hpp"

namespace anyfer::cli {
namespace {

using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> id_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return FileId{status.st_dev, status.st_ino};
}

}  // namespace

void refuse_to_overwrite(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  std::map<FileId, std::string> input_of;
  for (const std::string& input : inputs) {
    if (const std::optional<FileId> id = id_of(input)) input_of[*id] = input;
  }
  for (const std::string& output : outputs) {
    if (const std::optional<FileId> id = id_of(output); id && input_of.contains(*id)) {
      fail("{}: writing it would overwrite the input {}", output, input_of[*id]);
    }
  }
}

}  // namespace anyfer::cli
