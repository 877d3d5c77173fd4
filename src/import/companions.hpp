#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace anyfer {

/// The files that belong to a model and lie around it: weights, variables and metadata.
struct Companions {
  std::string stem;  ///< The model's file name without its extension.
  /// The contents of a file, by its path from the model's folder; nothing if there is no such file.
  std::function<std::optional<std::string>(const std::string& name)> read;

  /// Fails, calling the file `role`, if it is missing.
  std::string require(const std::string& name, std::string_view role) const;
};

using Paths = std::set<std::string>;

/// For a model at `path`. An empty path is a model in memory, which has none. Files that are read join `files_read`.
Companions companions_of(const std::string& path, Paths* files_read = nullptr);

}  // namespace anyfer
