#pragma once

#include <vector>

#include "graph/graph.hpp"
#include "graph/network.hpp"

namespace anyfer {

/// Fails with one message that lists every operator of the network that cannot be lowered.
void check_operators(const Network& network);

/// Lowers the network to primitives, given a shape for each of its inputs. Shape arithmetic and constants fold away.
/// The graph's inputs and outputs have the network's names, order and element types. Errors name the layer.
/// Fails where a shape depends on the data: such a network is lowered as several Segments.
Graph specialise(const Network& network, const std::vector<Shape>& input_shapes);

}  // namespace anyfer
