#pragma once

#include "backends/cpu/bf16/routines.hpp"

namespace anyfer::cpu {

/// The operand of LDTILECFG: by default, eight whole tiles.
struct TileConfiguration {
  uint8_t palette = 1, reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// Asks Linux for the use of AMX, which enlarges the whole process's signal frames. Only on x86.
bool may_use_tiles();

/// For AVX512-BF16, and for AMX if the processor and Linux allow it. It needs has_bf16_instructions().
std::vector<Bf16Routines> x86_bf16_routines();

}  // namespace anyfer::cpu
