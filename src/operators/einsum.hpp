#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace anyfer {

/// NumPy's einsum, as one matrix product for each operand after the first.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace anyfer
