#pragma once

#include <optional>

#include "vision/detector.hpp"
#include "vision/sources/source.hpp"

namespace anyfer {

/// One picture on its way through the pipeline, or the news that a source has ended or failed.
struct Frame {
  const Source* source = nullptr;
  std::optional<Image> image;  ///< Nothing in mere news.
  bool is_last = false;        ///< Of its source.
  std::string problem;         ///< Why the source ends early; else empty.

  int64_t index = 0;               ///< Among all frames of the source, with those that were skipped or dropped.
  std::optional<double> time;      ///< In seconds, from the start of a video or the first frame of a live source.
  std::optional<double> duration;  ///< Of the video.
  std::optional<int64_t> dropped;  ///< How many frames of a live source have been so far.
  double pixel_aspect = 1;
  double frame_rate = 0;  ///< Nominal, of the frames that the stride leaves.

  const Detector* detector = nullptr;
  Objects objects;
  double decode_ms = 0;
  std::optional<StageTimes> times;

  std::vector<uint8_t> memory;         ///< Of the pixels. Later frames reuse it.
  std::unique_ptr<PackedJpeg> packed;  ///< Likewise, for an image that a device decodes.

  PixelLender lender() {
    return [this](size_t bytes) {
      if (bytes > memory.size()) memory = std::vector<uint8_t>(bytes);
      return memory.data();
    };
  }
};

}  // namespace anyfer
