#pragma once

#include "graph/network.hpp"
#include "import/companions.hpp"

namespace anyfer::openvino {

/// Whether the file starts as an IR's XML does.
bool is_model(std::string_view content);

Network read_model(std::string_view content, const Companions& companions);

}  // namespace anyfer::openvino
