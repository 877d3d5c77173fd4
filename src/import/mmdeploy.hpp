#pragma once

#include <map>
#include <string>

#include "graph/network.hpp"
#include "import/companions.hpp"

namespace anyfer {

/// How a detector is fed, as metadata, from the pipeline.json that MMDeploy writes beside it. Empty unless a
/// deploy.json there names this model as a detector, or names a detector that is gone and this model has its outputs.
std::map<std::string, std::string> read_mmdeploy_metadata(const Network& network, const Companions& companions);

}  // namespace anyfer
