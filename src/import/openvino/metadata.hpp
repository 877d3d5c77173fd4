#pragma once

#include <map>

#include "import/companions.hpp"

namespace anyfer::openvino {

/// A network's metadata: from Ultralytics' metadata.yaml if that lies beside the model, or else from the entries of
/// <rt_info><model_info>, as the settings of a detector.
std::map<std::string, std::string> read_metadata(const std::map<std::string, std::string>& model_info,
                                                 const Companions& companions);

}  // namespace anyfer::openvino
