#pragma once

#include "graph/graph.hpp"
#include "graph/node_map.hpp"

namespace anyfer {

/// The fast kernels read and write channels in whole, aligned vectors of so many.
constexpr int64_t kVectorChannels = 8;

/// Dense, with axis 1 innermost.
View channels_last(const Shape& shape);
bool is_channels_last(const View& view);

/// Whether input `index` of the node must be channels-last.
bool needs_channels_last(const Value& value, size_t index);

/// A dense view in which a Reshape that strides cannot express gets its copy, given the view of its input.
View view_for_copied_reshape(const View& input, const Shape& shape);

/// The view that each value would have if every node wrote a dense output in the order in which it best reads.
NodeMap<View> find_natural_views(const std::vector<Value>& sorted);

}  // namespace anyfer
