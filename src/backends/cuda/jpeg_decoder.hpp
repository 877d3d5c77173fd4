#pragma once

#include "backends/cuda/gpu.hpp"
#include "backends/jpeg/decoder.hpp"

namespace anyfer::cuda {

/// It loads and allocates nothing before its first job.
std::unique_ptr<JpegDecoder> create_jpeg_decoder_on(Gpu& gpu);

}  // namespace anyfer::cuda
