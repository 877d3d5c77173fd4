#pragma once

#include "backends/cuda/params/indexing.hpp"
#include "core/bilinear.hpp"
#include "core/detection.hpp"

namespace anyfer::cuda {

constexpr int kLetterboxThreads = 256;
constexpr int kLetterboxSide = kWarpThreads;  ///< A block takes a square of the output.

struct Letterboxing {
  const uint8_t* frame = nullptr;
  const Framing* framing = nullptr;
  Strided output;  ///< By column, row and channel.
  int width = 0, height = 0;
  Divisor tiles_across;
  int pad_value = 0;
  bool is_bgr = false;
  std::array<float, kFrameChannels> mean{}, deviation{};
};

/// The shared memory of letterbox.
struct TileTaps {
  Taps columns[kLetterboxSide], rows[kLetterboxSide];
};

constexpr int kNmsThreads = 1024;  ///< One block does it all, in batches of a candidate for each thread.

struct Suppression {
  Strided output, corners;  ///< By column and row.
  LaneOperand scores, classes;
  NmsRule rule;
  int limit = 0;
};

/// The shared memory of nms. The kept detections follow it.
using SuppressionScratch = RankingScratch<kNmsThreads>;

}  // namespace anyfer::cuda
