#pragma once

#include "backends/device.hpp"

namespace anyfer::cpu {

/// With `threads` = 0, as many as the affinity mask and the cgroup's quota allow.
std::shared_ptr<Device> open_device(int threads);

}  // namespace anyfer::cpu
