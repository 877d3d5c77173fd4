#pragma once

#include "backends/cuda/gpu.hpp"

namespace anyfer::cuda {

std::unique_ptr<Buffer> allocate_on(const Gpu& gpu, size_t bytes);
std::unique_ptr<Stream> create_stream_on(const Gpu& gpu);

/// For kernels' parameters: the host cannot read through it.
void* pointer_to(Address address);
CUstream handle_of(const Stream& stream);

}  // namespace anyfer::cuda
