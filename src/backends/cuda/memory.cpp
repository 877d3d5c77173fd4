#include "backends/cuda/memory.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/gpu.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

class GpuBuffer final : public Buffer {
 public:
  GpuBuffer(const Gpu& gpu, size_t bytes) : gpu_(gpu.shared_from_this()), bytes_(bytes) {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuMemAlloc(&start_, std::max<size_t>(bytes, 1)), text("allocate {} MiB on the GPU", bytes >> 20));
  }
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() override {
    const Gpu::Scope scope(*gpu_);
    driver().cuMemFree(start_);
  }

  size_t size() const override { return bytes_; }
  CUdeviceptr start() const { return start_; }

 private:
  std::shared_ptr<const Gpu> gpu_;
  size_t bytes_;
  CUdeviceptr start_ = 0;
};

CUdeviceptr resolve(Address address) { return static_cast<const GpuBuffer*>(address.buffer)->start() + address.offset; }

class GpuStream final : public Stream {
 public:
  explicit GpuStream(const Gpu& gpu) : gpu_(gpu.shared_from_this()) {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  }
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream() override {
    const Gpu::Scope scope(*gpu_);
    driver().cuStreamSynchronize(stream_);
    driver().cuStreamDestroy(stream_);
  }

  void start_upload(Address to, std::span<const std::byte> from) {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuMemcpyHtoDAsync(resolve(to), from.data(), from.size(), stream_), "copy to the GPU");
  }

  void start_download(std::span<std::byte> to, Address from) {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuMemcpyDtoHAsync(to.data(), resolve(from), to.size(), stream_), "copy from the GPU");
  }

  void upload(Address to, std::span<const std::byte> from) override {
    start_upload(to, from);
    synchronise();
  }

  void download(std::span<std::byte> to, Address from) override {
    start_download(to, from);
    synchronise();
  }

  void synchronise() override {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuStreamSynchronize(stream_), "finish the work on the GPU");
  }

  CUstream handle() const { return stream_; }

 private:
  std::shared_ptr<const Gpu> gpu_;
  CUstream stream_ = nullptr;
};

class PinnedMirror final : public MirroredBuffer {
 public:
  PinnedMirror(const Gpu& gpu, size_t bytes) : gpu_(gpu.shared_from_this()), buffer_(gpu, bytes) {
    const Gpu::Scope scope(*gpu_);
    check(driver().cuMemHostAlloc(&pinned_, std::max<size_t>(bytes, 1), 0), text("pin {} MiB of memory", bytes >> 20));
  }
  PinnedMirror(const PinnedMirror&) = delete;
  PinnedMirror& operator=(const PinnedMirror&) = delete;
  ~PinnedMirror() override {
    const Gpu::Scope scope(*gpu_);
    driver().cuMemFreeHost(pinned_);
  }

  Buffer& on_device() override { return buffer_; }
  std::span<std::byte> on_host() override { return {static_cast<std::byte*>(pinned_), buffer_.size()}; }

  void start_upload(Stream& stream, size_t bytes) override {
    static_cast<GpuStream&>(stream).start_upload({&buffer_}, on_host().first(bytes));
  }

  void start_download(Stream& stream, size_t bytes) override {
    static_cast<GpuStream&>(stream).start_download(on_host().first(bytes), {&buffer_});
  }

 private:
  std::shared_ptr<const Gpu> gpu_;
  GpuBuffer buffer_;
  void* pinned_ = nullptr;
};

}  // namespace

std::unique_ptr<Buffer> allocate_on(const Gpu& gpu, size_t bytes) { return std::make_unique<GpuBuffer>(gpu, bytes); }

std::unique_ptr<MirroredBuffer> allocate_mirrored_on(const Gpu& gpu, size_t bytes) {
  return std::make_unique<PinnedMirror>(gpu, bytes);
}

std::unique_ptr<Stream> create_stream_on(const Gpu& gpu) { return std::make_unique<GpuStream>(gpu); }

void* pointer_to(Address address) { return std::bit_cast<void*>(resolve(address)); }

CUstream handle_of(const Stream& stream) { return static_cast<const GpuStream&>(stream).handle(); }

}  // namespace anyfer::cuda
