#pragma once

#include "engine/fields.hpp"
#include "graph/network.hpp"

namespace anyfer {

/// Writes all but the metadata: the structure to `graph`, and the tensors' elements to `weights`.
void write_network(const Network& network, FieldWriter& graph, std::vector<Bytes>& weights);

/// Makes a tensor of elements that lie in the file.
using TensorMaker = std::function<Tensor(const TensorType& type, Bytes elements)>;

/// The result is as well-formed as an importer's.
Network read_network(FieldReader& graph, FieldReader& weights, const TensorMaker& make_tensor);

}  // namespace anyfer
