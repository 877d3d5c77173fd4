#pragma once

// What a shader really asks of a device, read from its SPIR-V.

#include <set>

#include "backends/vulkan/launch.hpp"

namespace anyfer::vulkan {

struct Needs {
  std::set<uint32_t> capabilities;
  int64_t shared_bytes = 0;
};

/// With the launch's specialisation constants applied.
Needs needs_of(const Launch& launch, bool has_f16);

}  // namespace anyfer::vulkan
