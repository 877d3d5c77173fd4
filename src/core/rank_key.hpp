#pragma once

// Also compiled into GPU kernels.

#include <bit>
#include <cmath>

#include "core/dtype.hpp"

namespace anyfer {

/// A number that is larger for what ranks first: NaN, then the larger value, then the earlier position.
ANYFER_HOST_DEVICE inline uint64_t rank_key(float value, uint32_t position) {
  constexpr uint32_t kSign = 1U << 31;
  const auto bits = std::bit_cast<uint32_t>(value == 0 ? 0.0F : value);
  const uint32_t rank = std::isnan(value) ? UINT32_MAX : (bits & kSign) != 0 ? ~bits : bits | kSign;
  return uint64_t{rank} << 32 | ~position;
}

ANYFER_HOST_DEVICE inline int position_in_key(uint64_t key) { return static_cast<int>(~key); }

}  // namespace anyfer
