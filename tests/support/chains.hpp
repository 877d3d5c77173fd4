#pragma once

// The blocks of convolutional networks that a device may run as one kernel, at awkward sizes.

#include <functional>

#include "graph/graph.hpp"

namespace anyfer::testing {

/// Adds a random input of that shape to the test's graph.
using MakeInput = std::function<Value(const Shape&)>;

struct ChainCase {
  std::string name;
  size_t layers;  ///< All of which are one region.
  std::function<Value(const MakeInput&)> build;
};

/// Each gives an output that its last layer writes in the precision's storage type.
std::vector<ChainCase> chain_cases();

}  // namespace anyfer::testing
