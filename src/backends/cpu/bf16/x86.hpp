#pragma once

#include "backends/cpu/bf16/routines.hpp"

namespace anyfer::cpu {

/// For AVX512-BF16, and for AMX if the processor and Linux allow it. It needs has_bf16_instructions().
std::vector<Bf16Routines> x86_bf16_routines();

}  // namespace anyfer::cpu
