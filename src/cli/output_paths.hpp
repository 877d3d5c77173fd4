#pragma once

#include <string>
#include <vector>

namespace anyfer::cli {

/// Fails if an output is the same file as an input, under any name.
void refuse_to_overwrite(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

/// Where each source's painted copy goes. `output` is a folder if there are several sources, if it ends in a slash or
/// if it is one already; the folder is then made. Fails if two sources would share a path.
std::vector<std::string> painted_paths(const std::vector<std::string>& sources, const std::string& output);

}  // namespace anyfer::cli
