#pragma once

#include <string>

#include "graph/network.hpp"
#include "import/companions.hpp"
#include "import/cut.hpp"
#include "import/weight_files.hpp"

namespace anyfer {

/// The path itself, or for a folder the model in it: its saved_model.pb, or its only .xml file. For
/// BUNDLE.task/MODEL it is the bundle.
std::string model_file_at(const std::string& path);

/// The other files that a model called `name` may need, by their paths from its folder. Its content is at `path`.
Paths companion_names(const std::string& name, const std::string& path);

/// Reads a model, telling its format from its content. Errors name the file.
Network import_network(const std::string& path, const Cut& cut = {});
/// The same, once model_file_at(path) has been read. The others that it needs, such as its weights, join `files_read`.
/// Given `weight_files`, an ONNX model's weights may stay in its files.
Network import_network(const std::string& path, std::span<const std::byte> bytes, const Cut& cut = {},
                       Paths* files_read = nullptr, WeightFiles* weight_files = nullptr);
/// For a file that lies in no folder, so that it has no other files but `companions`. Errors name nothing.
Network import_from_memory(std::span<const std::byte> bytes, const Companions& companions = companions_of(""));

}  // namespace anyfer
