#pragma once

#include <string_view>

#include "graph/network.hpp"

namespace anyfer::tflite {

/// Adds what the file says of labels, normalisation and anchors to the network's metadata, as a detector's settings.
void add_metadata(std::string_view file, Network& network);

}  // namespace anyfer::tflite
