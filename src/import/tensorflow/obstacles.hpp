#pragma once

#include "import/tensorflow/graph.hpp"

namespace anyfer::tensorflow {

/// Fails if `is_known` is false for any of the nodes that the outputs need. The message names all such operations, and
/// the tensors at which a cut would leave them out.
void refuse_obstacles(const std::vector<NamedEdge>& outputs, bool (*is_known)(const Node&));

}  // namespace anyfer::tensorflow
