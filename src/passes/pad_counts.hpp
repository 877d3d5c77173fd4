#pragma once

// Lets one plan serve many counts that depend on the data. A padded tensor is longer than the exact one along some
// axes, and has the exact one's elements at the same indices. What lies beyond them changes no result.

#include <set>

#include "graph/graph.hpp"

namespace anyfer {

/// To what a count is padded where that costs little: a power of two above it. 0 and 1 stay, as they broadcast.
int64_t capacity_for(int64_t count);

/// The tensor with the last element of each axis repeated.
Tensor padded_to(const Tensor& tensor, const Shape& shape);
/// The start of each axis.
Tensor cropped_to(const Tensor& padded, const Shape& shape);

struct CountPadding {
  std::vector<Shape> input_shapes;  ///< As the inputs are stored.
  /// The lengths that are taken to vary. A wrong guess only costs a plan: any axis may be padded, or not.
  std::set<int64_t> counts;
  /// Whether each output must start with the exact one's elements, in their order and without gaps.
  bool has_dense_outputs = false;
  /// In nanoseconds of a processor core. Where capacity_for() would waste more, counts grow by an eighth at most.
  double affordable_waste = 0;
};

struct PaddedGraph {
  /// It is mostly the same for nearby counts. Where a primitive cannot ignore padding, it gets exact inputs.
  Graph graph;
  std::vector<Tensor> tables;  ///< Its last inputs: the masks, indices and constants that tell those counts apart.
  std::set<int64_t> counts;    ///< The given ones, and those that follow from them.
};

PaddedGraph pad_counts(const Graph& exact, const CountPadding& padding);

}  // namespace anyfer
