#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/network.hpp"
#include "import/companions.hpp"
#include "import/weight_files.hpp"

namespace anyfer::onnx {

/// Where external data is looked for, and where weights may stay.
struct DataFolder {
  std::string path;                     ///< Empty for a model in memory.
  Paths* files_read = nullptr;          ///< If set, each file that is read joins these.
  WeightFiles* weight_files = nullptr;  ///< Without them, all weights are copied to memory.
  std::string model_file;               ///< In which they may leave those that are not external,
  std::span<const std::byte> content;   ///< and what has been read from it.
};

/// Empty if `content` is not a whole ONNX model.
std::optional<Network> read_model(std::string_view content, const DataFolder& folder);

/// The files in which a model says that its external data is.
Paths data_files_of(std::string_view content);

/// Reads a file that holds one serialised tensor, as the data of ONNX's tests does.
Tensor read_tensor_file(const std::string& path);

}  // namespace anyfer::onnx
