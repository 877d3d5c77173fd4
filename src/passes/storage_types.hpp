#pragma once

#include "graph/graph.hpp"
#include "graph/node_map.hpp"
#include "graph/step.hpp"

namespace anyfer {

/// The element type in which each value is kept in memory.
///
/// Under Precision::f16, the body of a network is stored as f16: all that leads to a convolution or a matrix product.
/// What follows the last of those, such as box decoding, stays f32, since f16 spaces numbers near 640 half a pixel
/// apart.
/// `values` are the graph's, sorted.
NodeMap<DType> choose_storage_types(const Graph& graph, const std::vector<Value>& values, Precision precision);

/// Whether it is a convolution so large that, even as a network's output, it is stored like an inner one and then
/// copied. The fast kernels write only f16 in whole vectors.
bool is_dense_prediction(const Value& value);

/// Whether it holds a finite f32 that f16 would make infinite.
bool is_beyond_half(const Tensor& tensor);
/// Whether it is such a constant.
bool is_beyond_half(const Value& value);

}  // namespace anyfer
