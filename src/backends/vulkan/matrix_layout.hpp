#pragma once

#include "backends/vulkan/gpu_device.hpp"

namespace anyfer::vulkan {

/// The shape with its lane_elements and its order, as a kernel finds them on the device. Nothing if that kernel does
/// not compile, or if a lane's share is not whole vectors.
std::optional<MatrixShape> with_layout(MatrixShape shape, GpuDevice& device);

}  // namespace anyfer::vulkan
