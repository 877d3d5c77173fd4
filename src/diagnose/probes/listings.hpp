#pragma once

#include "host/snapshot.hpp"

namespace anyfer::diagnose {

// Each loads a driver into this process, and says how far that got and which devices it lists.
host::Cuda list_cuda();
host::Vulkan list_vulkan();

}  // namespace anyfer::diagnose
