#pragma once

#include "graph/network.hpp"

namespace anyfer {

/// Puts each layer after those that it reads, in subgraphs too; layers already in order stay so. Fails on a cycle, and
/// on a name that is defined twice or never.
void order_layers(Network& network);

}  // namespace anyfer
