#pragma once

#include "passes/schedule.hpp"

namespace anyfer {

/// Turns nodes into steps on strided operands. Views get no step, and neither does a Concat whose parts can be computed
/// in their places; a copy is added where that fails. The arena is left to plan_memory.
Schedule lay_out(const Graph& graph, Precision precision);

}  // namespace anyfer
