#include "backends/cuda/cuda_device.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "backends/cuda/graph_encoder.hpp"
#include "backends/cuda/jpeg_decoder.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/video/nvdec.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

class LaunchedKernel final : public Kernel {
 public:
  LaunchedKernel(Gpu& gpu, const Launch& launch, Binder bind)
      : gpu_(gpu.shared_from_this()),
        node_{.func = gpu.function(launch.module, launch.function),
              .gridDimX = static_cast<unsigned>(launch.blocks),
              .gridDimY = 1,
              .gridDimZ = 1,
              .blockDimX = static_cast<unsigned>(launch.threads),
              .blockDimY = 1,
              .blockDimZ = 1,
              .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes)},
        backwards_flag_at_(launch.backwards_flag_at),
        bind_(std::move(bind)) {}

  void record(Encoder& encoder, const Bindings& bindings) const override {
    const Gpu::Scope scope(*gpu_);  // Binding may call the driver.
    std::vector<std::byte> parameters = bind_(bindings);
    auto& graph = static_cast<GraphEncoder&>(encoder);
    const bool is_backwards = backwards_flag_at_ && graph.follows_forwards();
    if (is_backwards) parameters[*backwards_flag_at_] = std::byte{1};
    graph.add(node_, std::move(parameters), is_backwards);
  }

 private:
  std::shared_ptr<const Gpu> gpu_;
  CUDA_KERNEL_NODE_PARAMS node_;
  std::optional<size_t> backwards_flag_at_;
  Binder bind_;
};

class CudaDevice final : public Device, public VideoDevice {
 public:
  explicit CudaDevice(int index) : gpu_(std::make_shared<Gpu>(index)) {}

  const DeviceInfo& info() const override { return gpu_->info(); }
  std::vector<Precision> precisions() const override {
    if (gpu_->limits().has_slow_halves) return {Precision::f32, Precision::f16};
    return {Precision::f16, Precision::f32};
  }
  int concurrency() const override { return 8; }

  std::unique_ptr<Buffer> allocate(size_t bytes) override { return allocate_on(*gpu_, bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override {
    return allocate_mirrored_on(*gpu_, bytes);
  }
  std::unique_ptr<MirroredBuffer> allocate_mapped(size_t bytes) override { return allocate_mapped_on(*gpu_, bytes); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override { return allocate_pinned_for(*gpu_, bytes); }
  bool pins_memory() const override { return true; }
  std::unique_ptr<Buffer> borrow(void* pointer, size_t bytes) override { return borrow_on(*gpu_, pointer, bytes); }
  std::unique_ptr<Stream> create_stream() override { return create_stream_on(*gpu_); }
  std::unique_ptr<Encoder> create_encoder() override { return std::make_unique<GraphEncoder>(*gpu_); }
  std::unique_ptr<JpegDecoder> create_jpeg_decoder() override { return create_jpeg_decoder_on(*gpu_); }
  VideoSupport video_support() override { return video_support_of(gpu_->index()); }
  std::unique_ptr<VideoDecoder> create_video_decoder() override { return create_video_decoder_on(gpu_->index()); }

  std::vector<Candidate> cheapest_candidates(const Step& step) override {
    Limits limits = gpu_->limits();
    limits.lists_only_cheapest = true;
    const Offers offers = offers_for(step, limits);
    return candidates_of(offers.empty() ? offers : Offers{*std::ranges::min_element(offers, {}, &Offer::estimated_us)});
  }

  std::vector<Candidate> candidates(const Step& step) override {
    return candidates_of(offers_for(step, gpu_->limits()));
  }

  int longest_region() const override { return kLongestRegion; }

  bool fuses_doubling(Precision precision) const override { return cuda::fuses_doubling(precision, gpu_->limits()); }

  Fusion fuse(const Step& region) override {
    const auto [offers, refusal] = offers_for_region(region, gpu_->limits());
    return {candidates_of(offers), refusal};
  }

 private:
  std::vector<Candidate> candidates_of(const Offers& offers) {
    std::vector<Candidate> found;
    for (const Offer& offer : offers) {
      const auto prepare = [this, offer](WeightStore& weights) -> std::unique_ptr<Kernel> {
        return std::make_unique<LaunchedKernel>(*gpu_, offer.launch, offer.prepare(weights));
      };
      found.push_back({offer.launch.function + offer.details, offer.estimated_us, prepare});
    }
    return found;
  }

  std::shared_ptr<Gpu> gpu_;
};

}  // namespace

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (count == 0) check(CUDA_ERROR_NO_DEVICE, "find a GPU");
  return count;
}

bool may_have_gpu() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return false;
  const auto start = reinterpret_cast<CUresult (*)(unsigned)>(dlsym(library, "cuInit"));
  return !start || start(0) != CUDA_ERROR_NO_DEVICE;
}

std::shared_ptr<Device> open_device(int index) {
  const int count = device_count();
  if (index >= count) fail("the driver shows {} GPU{}, counted from 0", count, count == 1 ? "" : "s");
  return std::make_shared<CudaDevice>(index);
}

}  // namespace anyfer::cuda
