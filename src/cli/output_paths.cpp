#include "cli/output_paths.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <optional>

#include "core/error.hpp"
#include "vision/image_file.hpp"

namespace anyfer::cli {
namespace {

namespace fs = std::filesystem;

using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> id_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return FileId{status.st_dev, status.st_ino};
}

std::vector<std::string> paths_in_folder(const std::vector<std::string>& sources, const fs::path& folder) {
  std::vector<std::string> paths;
  std::map<std::string, std::string> source_of;
  for (const std::string& source : sources) {
    const std::string name = fs::path(source).filename();
    const std::string& path = paths.emplace_back(folder / (has_image_extension(name) ? name : name + ".jpg"));
    const std::string& first = source_of.try_emplace(path, source).first->second;
    if (first != source) fail("{} and {} would both be written to {}", first, source, path);
  }
  return paths;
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

std::vector<std::string> painted_paths(const std::vector<std::string>& sources, const std::string& output) {
  std::error_code error;
  if (!output.ends_with('/') && !fs::is_directory(output, error)) {
    if (sources.size() == 1) {
      require_image_extension(output);
      return {output};
    }
    if (has_image_extension(output)) fail("{}: with several sources, the output must be a folder", output);
  }
  std::vector<std::string> paths = paths_in_folder(sources, output);
  fs::create_directories(output, error);
  if (error) fail("{}: cannot make the folder: {}", output, error.message());
  return paths;
}

}  // namespace anyfer::cli
