#pragma once

#include "backends/device.hpp"
#include "backends/jpeg/layout.hpp"

namespace anyfer {

/// A JPEG file whose tables the host has read and checked, and whose scan it has only copied.
struct PackedJpeg {
  jpeg::Header header;
  std::vector<jpeg::Span> spans;
  std::vector<uint32_t> words;  ///< As BitReader takes them, and then kSpareWords.
  /// Set once a device has declined it, mostly for damage. Its pixels there are arbitrary, so the host must decode it.
  bool is_declined = false;
};

/// Decodes JPEG files into the device's memory. One thread uses it at a time, and the device outlives it.
class JpegDecoder {
 public:
  struct Job {
    PackedJpeg* file = nullptr;
    Address pixels;  ///< For the upright image's RGB bytes, row after row without gaps.
  };

  virtual ~JpegDecoder() = default;
  /// Puts the work on the stream. It allocates only for a batch larger than any before.
  virtual void start(Stream& stream, std::span<const Job> jobs) = 0;
  /// Once that stream is synchronised, marks which of the same jobs were declined.
  virtual void finish(std::span<const Job> jobs) = 0;
};

}  // namespace anyfer
