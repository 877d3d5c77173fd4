#pragma once

#include "graph/graph.hpp"

namespace anyfer {

/// One convolution of `image` with the filters of all of these, in their order. They may differ in nothing else.
Value stack_filters(const std::vector<Value>& convolutions, const Value& image);

}  // namespace anyfer
