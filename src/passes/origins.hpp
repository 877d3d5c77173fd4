#pragma once

// Follows the network's layers through the passes, so that each step can say which of them it computes.

#include "graph/graph.hpp"

namespace anyfer {

/// In a pattern, `*` stands for any characters. Nothing else is special, because layers' names hold brackets.
bool name_matches(std::string_view pattern, std::string_view name);

/// Has the layers that match a pattern, and whatever is fused with them, stored and computed in f32 under any
/// precision.
void keep_in_f32(const Graph& graph, const std::vector<std::string>& patterns);

/// Gives the origin of `original` to the nodes under `copy` that have none.
void copy_origin(const Value& copy, const Value& original);

/// Has the nodes that a rule has made stand for `value` alone, and not for the layers that they no longer read.
Value in_place_of(const Value& value, Value made);

/// Gives the new nodes under `replacement` the origins of all the nodes that they stand in for.
void merge_origins(const Value& replacement, const Value& replaced);

}  // namespace anyfer
