#pragma once

#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

constexpr int kWindowThreads = 128;

/// A window over each channel by itself. A thread takes one channel, or eight of f16 or bytes, of one pixel.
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
  Requantisation integer;         ///< A pool of bytes has only `input`, which serves its output too.
};

constexpr int kPoolChainThreads = 512;

/// Max pools that keep the image's size, each of the one before, as in YOLO's SPPF. A block keeps a few vectors of
/// channels of one whole image in shared memory, twice over as [pixel][vector], and pools along the rows and then down
/// the columns.
struct PoolChain {
  Image input, output;
  Divisor width, block_vectors, image_blocks;
  int items = 0;  ///< The pixels of an image times a block's vectors.
  int pools = 0;
  int reach = 0;         ///< Of a window, on each side.
  int channels = 0;      ///< Of each pool.
  int first_stored = 0;  ///< The output has the channels of the pools from this one on.
  Rounding bytes;        ///< If the images are those. Shared memory has their steps as halves.
};

}  // namespace anyfer::cuda
