#pragma once

#include "backends/device.hpp"

namespace anyfer::cuda {

/// At least 1: fails with the reason where there is no driver or no GPU.
int device_count();

std::shared_ptr<Device> open_device(int index);

}  // namespace anyfer::cuda
