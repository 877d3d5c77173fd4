#pragma once

// The steps of a GPU's JPEG decoder, one thread after another, so that any machine tests their arithmetic.

#include "backends/jpeg/decoder.hpp"
#include "backends/jpeg/samples.hpp"

namespace anyfer::testing {

class HostJpegDecoder final : public JpegDecoder {
 public:
  void start(Stream& stream, std::span<const Job> jobs) override {
    for (const Job& job : jobs) {
      const std::vector<uint8_t> pixels = decode(*job.file);
      job.file->is_declined = pixels.empty();
      if (!pixels.empty()) stream.upload(job.pixels, std::as_bytes(std::span(pixels)));
    }
  }
  void finish(std::span<const Job>) override {}

 private:
  static std::vector<uint8_t> decode(const PackedJpeg& file) {
    const jpeg::Geometry& geometry = file.header.geometry;
    std::vector<jpeg::Mark> marks(geometry.blocks());
    std::vector<jpeg::Block> blocks(geometry.blocks());
    const std::vector<jpeg::Position> entries = settle(file);
    if (entries.empty()) return {};
    jpeg::Tally tally{};
    for (int index = 0; index < std::ssize(file.spans); ++index) {
      const jpeg::Span& span = file.spans[index];
      if (span.segment.first_span == index) tally = {};
      tally = jpeg::walk(file.header, file.words.data(), span, entries[index], tally, marks.data()).tally;
      if (jpeg::lacks_blocks(span, tally)) return {};
    }
    for (int index = 0; index < geometry.blocks(); ++index) {
      if (!jpeg::decode_block(file.header, file.words.data(), marks.data(), index, blocks[index])) return {};
    }
    const int count = geometry.width * geometry.height;
    std::vector<uint8_t> pixels(size_t{kFrameChannels} * count);
    for (int index = 0; index < count; ++index) jpeg::write_pixel(geometry, blocks.data(), index, pixels.data());
    return pixels;
  }

  static std::vector<jpeg::Position> settle(const PackedJpeg& file) {
    std::vector<jpeg::Position> entries(file.spans.size()), walked(entries.size(), {-1, 0, 0});
    for (size_t index = 0; index < entries.size(); ++index) entries[index] = {file.spans[index].first_bit, 0, 0};
    for (int round = 0; entries != walked; ++round) {
      if (round == jpeg::most_rounds(file.spans.back().end_bit)) return {};
      // From the back, so that no span sees an exit of the same round.
      for (int index = static_cast<int>(entries.size()) - 1; index >= 0; --index) {
        if (std::exchange(walked[index], entries[index]) == entries[index]) continue;
        const jpeg::Span& span = file.spans[index];
        if (span.end_bit < span.segment.end_bit)
          entries[index + 1] = jpeg::walk(file.header, file.words.data(), span, entries[index]).exit;
      }
    }
    return entries;
  }
};

/// A device that is given that decoder, and claims to pin memory, as a GPU does.
class DecodingDevice final : public Device {
 public:
  explicit DecodingDevice(std::shared_ptr<Device> real) : real_(std::move(real)) {}

  const DeviceInfo& info() const override { return real_->info(); }
  std::vector<Precision> precisions() const override { return real_->precisions(); }
  int concurrency() const override { return real_->concurrency(); }
  std::unique_ptr<Buffer> allocate(size_t bytes) override { return real_->allocate(bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override { return real_->allocate_mirrored(bytes); }
  bool pins_memory() const override { return true; }
  std::unique_ptr<Stream> create_stream() override { return real_->create_stream(); }
  std::unique_ptr<Encoder> create_encoder() override { return real_->create_encoder(); }
  std::unique_ptr<JpegDecoder> create_jpeg_decoder() override { return std::make_unique<HostJpegDecoder>(); }
  std::vector<Candidate> candidates(const Step& step) override { return real_->candidates(step); }

 private:
  std::shared_ptr<Device> real_;
};

}  // namespace anyfer::testing
