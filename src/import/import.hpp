#pragma once

#include <string>

#include "graph/network.hpp"

namespace anyfer {

/// Reads a model file, telling its format from its content. Errors name the file.
Network import_network(const std::string& path);

}  // namespace anyfer
