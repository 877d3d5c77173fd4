#pragma once

#include <string>
#include <vector>

namespace anyfer::cli {

/// Fails if an output is the same file as an input, under any name.
void refuse_to_overwrite(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

/// The model's file, and those in which its format or its usual exporters keep the weights.
std::vector<std::string> files_of_model(const std::string& path);

}  // namespace anyfer::cli
