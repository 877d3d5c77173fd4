#pragma once

#include "cli/setup.hpp"

namespace anyfer::cli {

/// Reads the .npy file that is named for each input, in the model's order, and gives their shapes to the plan's
/// options.
std::vector<Tensor> read_inputs(const std::map<std::string, std::string>& files, Setup& setup);

}  // namespace anyfer::cli
