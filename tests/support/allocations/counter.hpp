#pragma once

#include <cstdint>

namespace anyfer::testing {

/// The calls of operator new so far, on any thread. Linking allocation_counter replaces that operator.
int64_t allocations();

}  // namespace anyfer::testing
