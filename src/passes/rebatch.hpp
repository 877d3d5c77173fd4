#pragma once

#include "graph/graph.hpp"

namespace anyfer {

/// Turns a graph for one item into one that equals `batch` separate runs of it, whatever it does with its axes.
/// Fails unless every input and output has a first dimension of 1, which becomes `batch`.
Graph rebatch(const Graph& graph, int64_t batch);

}  // namespace anyfer
