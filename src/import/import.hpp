#pragma once

#include <string>

#include "graph/network.hpp"

namespace anyfer {

/// Reads a model file, telling its format from its content. Errors name the file.
Network import_network(const std::string& path);
/// The same for a file that has been read already.
Network import_network(const std::string& path, std::span<const std::byte> bytes);
/// For a file that lies in no folder, so that it cannot have external data. Errors name nothing.
Network import_from_memory(std::span<const std::byte> bytes);

}  // namespace anyfer
