#include "host/system_files.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace anyfer::host {
namespace {

namespace fs = std::filesystem;

std::string trimmed(std::string_view word, std::string_view unwanted = " \t\r\n") {
  const size_t first = word.find_first_not_of(unwanted);
  if (first == std::string::npos) return "";
  return std::string(word.substr(first, word.find_last_not_of(unwanted) + 1 - first));
}

}  // namespace

bool exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string read_text(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return trimmed(contents.str());
}

std::map<std::string, std::string> read_fields(const std::string& path, char separator) {
  std::map<std::string, std::string> fields;
  for (const std::string& line : split(read_text(path), '\n')) {
    const size_t at = line.find(separator);
    if (at != std::string::npos) fields[trimmed(line.substr(0, at))] = trimmed(line.substr(at + 1), " \t\"'");
  }
  return fields;
}

std::string link_target(const std::string& path) {
  std::error_code ignored;
  return fs::read_symlink(path, ignored);
}

std::vector<std::string> names_in(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::directory_iterator(); entry.increment(ignored)) {
    if (std::string name = entry->path().filename(); name.starts_with(prefix)) names.push_back(std::move(name));
  }
  std::ranges::sort(names, {}, [](const std::string& name) { return std::pair(name.size(), std::string_view(name)); });
  return names;
}

int64_t number_in(const std::string& word) {
  return std::strtoll(word.c_str(), nullptr, word.starts_with("0x") ? 16 : 10);
}

std::vector<std::string> split(std::string_view whole, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(whole)};
  for (std::string part; std::getline(stream, part, separator);) {
    if (part = trimmed(part); !part.empty()) parts.push_back(part);
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string whole;
  for (const std::string& part : parts) whole.append(&part == parts.data() ? "" : separator).append(part);
  return whole;
}

}  // namespace anyfer::host
