#pragma once

#include <map>

#include "import/companions.hpp"

namespace anyfer::openvino {

/// A network's metadata: the entries of <rt_info><model_info> as the settings of a detector, with the names of a
/// metadata.yaml beside the model. Ultralytics' own file, which has a task, says it all and so replaces them.
std::map<std::string, std::string> read_metadata(const std::map<std::string, std::string>& model_info,
                                                 const Companions& companions);

}  // namespace anyfer::openvino
