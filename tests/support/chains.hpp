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
/// First layers with their max pools, at the sizes where a kernel that goes in strips could fail.
std::vector<ChainCase> pooled_stem_cases();
/// 1x1 layers of a Concat that needs a copy.
std::vector<ChainCase> joined_cases();

/// A detector's sides of boxes and its scores, from its levels' logits of 16 bins for each side and of the classes. As
/// in Ultralytics' older exports, a level's two images are joined, and split again once all levels are.
std::vector<Value> decoded(const std::vector<Value>& boxes, const std::vector<Value>& scores);

}  // namespace anyfer::testing
