#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anyfer::testing {

/// A new, empty folder that is removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view contents) const;
  /// The names of its files and folders, sorted.
  std::vector<std::string> names() const;

 private:
  std::string folder_;
};

/// Empty if the file cannot be read.
std::string contents_of(const std::string& path);

}  // namespace anyfer::testing
