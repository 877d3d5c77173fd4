#pragma once

#include <optional>

#include "graph/graph.hpp"

namespace anyfer {

/// Bytes that are equal only for graphs that compute the same, with the same names. Nothing for a graph with a
/// primitive that only detectors' heads use.
std::optional<std::string> key_of(const Graph& graph);

}  // namespace anyfer
