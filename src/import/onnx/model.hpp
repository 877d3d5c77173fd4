#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/network.hpp"

namespace anyfer::onnx {

/// Empty if `content` is not a whole ONNX model. External data is looked for inside `folder`, if there is one.
std::optional<Network> read_model(std::string_view content, const std::string& folder);

/// Reads a file that holds one serialised tensor, as the data of ONNX's tests does.
Tensor read_tensor_file(const std::string& path);

}  // namespace anyfer::onnx
