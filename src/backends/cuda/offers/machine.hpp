#pragma once

#include <optional>

#include "backends/cuda/params/elementwise.hpp"
#include "graph/primitives/pointwise.hpp"

namespace anyfer::cuda {

/// A program of floats as steps on an accumulator, which ends with the result. Empty if it has a rare operation, or
/// needs more registers than there are. Input i starts in register i, and only those from `first_free` on are saved in.
std::optional<std::vector<MachineStep>> machine_steps_of(const Pointwise& op, int inputs,
                                                         int registers = kMachineRegisters, int first_free = 0);

}  // namespace anyfer::cuda
