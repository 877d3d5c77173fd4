#pragma once

#include "graph/network.hpp"
#include "import/companions.hpp"
#include "import/cut.hpp"

namespace anyfer::tensorflow {

/// Nothing if the content is neither a GraphDef nor a SavedModel.
std::optional<Network> read_model(std::string_view content, const Companions& companions, const Cut& cut);

}  // namespace anyfer::tensorflow
