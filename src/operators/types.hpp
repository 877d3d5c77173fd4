#pragma once

// How a network's element types meet the graph's, which computes floats as f32 and integers as i64.

#include "graph/graph.hpp"

namespace anyfer {

/// Fails on f64 and u64, whose values a caller would expect to be kept exactly.
void check_port_type(DType dtype);

/// A constant of the network. Fails on u64, and on an f64 that is out of the range of f32.
Value checked_constant(const Tensor& tensor);

/// The network's cast. Fails where the graph's types would lose what `dtype` keeps.
Value checked_cast(const Value& x, DType dtype);

}  // namespace anyfer
