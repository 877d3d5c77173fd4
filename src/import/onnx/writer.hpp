#pragma once

#include "graph/network.hpp"

namespace anyfer::onnx {

/// The content of an ONNX file. Fails beyond the format's 2 GiB, and if the layers of a domain differ in their version.
std::vector<std::byte> write_model(const Network& network);

}  // namespace anyfer::onnx
