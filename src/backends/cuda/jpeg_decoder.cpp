#include "backends/cuda/jpeg_decoder.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cuda/memory.hpp"
#include "backends/cuda/params/jpeg.hpp"

namespace anyfer::cuda {
namespace {

/// Hands out consecutive, aligned parts of a buffer. Without one it only counts.
struct Carver {
  Buffer* buffer = nullptr;
  std::byte* mirror = nullptr;
  size_t used = 0;

  template <class T>
  T* take(size_t count, const T* contents = nullptr) {
    const size_t start = std::exchange(used, used + round_up(count * sizeof(T), 64));
    if (contents && mirror) std::memcpy(mirror + start, contents, count * sizeof(T));
    return buffer ? static_cast<T*>(pointer_to({buffer, start})) : nullptr;
  }
};

class GpuJpegDecoder final : public JpegDecoder {
 public:
  explicit GpuJpegDecoder(Gpu& gpu) : gpu_(gpu.shared_from_this()) {}

  void start(Stream& stream, std::span<const Job> jobs) override {
    // After an error, the last batch may still be using the packet.
    if (std::exchange(is_unfinished_, true)) stream.synchronise();
    Carver packet, scratch;
    lay_out(jobs, packet, scratch);
    // Twice the need, so that a folder of ever larger photos seldom allocates.
    if (!packet_ || packet_->on_host().size() < packet.used) packet_ = allocate_mirrored_on(*gpu_, 2 * packet.used);
    if (!scratch_ || scratch_->size() < scratch.used) scratch_ = allocate_on(*gpu_, 2 * scratch.used);
    packet = {&packet_->on_device(), packet_->on_host().data()};
    scratch = {scratch_.get()};
    lay_out(jobs, packet, scratch);

    int blocks = 0, pixels = 0;
    for (const Job& job : jobs) {
      const jpeg::Geometry& geometry = job.file->header.geometry;
      blocks = std::max(blocks, geometry.blocks());
      pixels = std::max(pixels, geometry.width * geometry.height);
    }
    packet_->start_upload(stream, packet.used);
    const auto launch = [&](CUfunction& function, const char* name, int items, int threads, size_t shared_bytes) {
      if (!function) function = gpu_->function("jpeg", name);
      const Gpu::Scope scope(*gpu_);
      void* on_device = packet_->on_device().pointer();
      void* argument = static_cast<void*>(&on_device);
      check(driver().cuLaunchKernel(function, ceil_div(items, threads), jobs.size(), 1, threads, 1, 1, shared_bytes,
                                    handle_of(stream), &argument, nullptr),
            "decode JPEG images");
    };
    launch(find_marks_, "jpeg_marks", jpeg::kMaxSpans, jpeg::kMaxSpans, sizeof(SpanScratch));
    launch(decode_blocks_, "jpeg_blocks", blocks, kJpegBlockThreads, 0);
    launch(write_pixels_, "jpeg_pixels", pixels, kJpegPixelThreads, 0);
    packet_->start_download(stream, jobs.size() * sizeof(JpegJob));
  }

  void finish(std::span<const Job> jobs) override {
    is_unfinished_ = false;
    const auto* done = reinterpret_cast<const JpegJob*>(packet_->on_host().data());
    for (size_t i = 0; i < jobs.size(); ++i) jobs[i].file->is_declined = done[i].lacks_marks || done[i].lacks_blocks;
  }

 private:
  /// The packet is one upload: the kernels' jobs, and then each file.
  static void lay_out(std::span<const Job> jobs, Carver& packet, Carver& scratch) {
    packet.take<JpegJob>(jobs.size());
    for (size_t i = 0; i < jobs.size(); ++i) {
      const PackedJpeg& file = *jobs[i].file;
      const JpegJob job{.header = packet.take(1, &file.header),
                        .spans = packet.take(file.spans.size(), file.spans.data()),
                        .words = packet.take(file.words.size(), file.words.data()),
                        .marks = scratch.take<jpeg::Mark>(file.header.geometry.blocks()),
                        .blocks = scratch.take<jpeg::Block>(file.header.geometry.blocks()),
                        .pixels = static_cast<uint8_t*>(pointer_to(jobs[i].pixels)),
                        .span_count = static_cast<int>(file.spans.size())};
      if (packet.mirror) std::memcpy(packet.mirror + i * sizeof job, &job, sizeof job);
    }
  }

  std::shared_ptr<Gpu> gpu_;
  CUfunction find_marks_ = nullptr, decode_blocks_ = nullptr, write_pixels_ = nullptr;
  std::unique_ptr<MirroredBuffer> packet_;
  std::unique_ptr<Buffer> scratch_;
  bool is_unfinished_ = false;
};

}  // namespace

std::unique_ptr<JpegDecoder> create_jpeg_decoder_on(Gpu& gpu) { return std::make_unique<GpuJpegDecoder>(gpu); }

}  // namespace anyfer::cuda
