#pragma once

#include "backends/cpu/int8/routines.hpp"

namespace anyfer::cpu {

/// Those of AVX512-VNNI with AMX's product, which is only for convolutions; or null. See may_use_tiles() for what the
/// first call does.
const IntegerRoutines* amx_integer_routines();

}  // namespace anyfer::cpu
