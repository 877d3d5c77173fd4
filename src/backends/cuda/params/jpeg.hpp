#pragma once

#include "backends/jpeg/samples.hpp"

namespace anyfer::cuda {

/// Each JPEG kernel takes an array of these, and has a row of its grid for each.
struct JpegJob {
  const jpeg::Header* header = nullptr;
  const jpeg::Span* spans = nullptr;
  const uint32_t* words = nullptr;
  jpeg::Mark* marks = nullptr;
  jpeg::Block* blocks = nullptr;
  uint8_t* pixels = nullptr;
  int span_count = 0;
  /// Set by jpeg_marks and by jpeg_blocks. The later kernels then leave the image alone.
  int lacks_marks = 0, lacks_blocks = 0;
};

constexpr int kJpegBlockThreads = 64, kJpegPixelThreads = 256;

/// The shared memory of jpeg_marks.
struct SpanScratch {
  jpeg::Header header;
  jpeg::Position exits[jpeg::kMaxSpans];
  jpeg::Tally tallies[jpeg::kMaxSpans];
};

}  // namespace anyfer::cuda
