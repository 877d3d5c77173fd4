#include "cli/output_paths.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <optional>

#include "core/error.hpp"
#include "import/import.hpp"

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

std::vector<std::string> files_of_model(const std::string& path) {
  const std::string file = model_file_at(path);
  std::vector<std::string> files{file, file + ".data", file + "_data"};
  std::filesystem::path beside = file;
  if (beside.extension() == ".xml" || beside.extension() == ".XML") files.push_back(beside.replace_extension(".bin"));
  for (const char* name : {"variables/variables.index", "variables/variables.data-00000-of-00001"}) {
    files.push_back(beside.parent_path() / name);
  }
  return files;
}

}  // namespace anyfer::cli
