#pragma once

#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

constexpr int kWindowThreads = 128;

/// A window over each channel by itself. A thread takes one channel, or one vector of f16 channels, of one pixel.
struct ChannelWindow {
  enum class Kind : uint8_t { depthwise, max, mean };
  Kind kind = Kind::depthwise;
  Sliding sliding;
  Box outputs;
  Divisor pixel_threads;
  int threads = 0;
  Image input;
  Epilogue epilogue;
  const void* weights = nullptr;  ///< [tap][channel]: f16 for the vector kernels, else f32.
};

}  // namespace anyfer::cuda
