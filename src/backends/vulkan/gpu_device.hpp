#pragma once

#include <set>

#include "backends/vulkan/memory.hpp"
#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/pipelines.hpp"

namespace anyfer::vulkan {

/// The device interface over a Gpu.
class GpuDevice final : public Device {
 public:
  /// It offers no kernel of the `dropped` families. In the place of each comes FAMILY_general: the same shader with its
  /// parameters read from memory, which leaves the driver's optimiser far less to get wrong. Its estimates are for a
  /// GPU of `speed` times the speed that the Gpu's limits say.
  GpuDevice(const std::shared_ptr<Gpu>& gpu, std::string id, std::set<std::string> dropped = {}, double speed = 1);

  const DeviceInfo& info() const override { return info_; }
  std::vector<Precision> precisions() const override;
  int concurrency() const override { return 8; }

  std::unique_ptr<Buffer> allocate(size_t bytes) override {
    return allocator_->allocate(bytes, Allocator::Use::device);
  }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override;
  std::unique_ptr<MirroredBuffer> allocate_mapped(size_t bytes) override;
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    return pins_memory() ? allocator_->allocate_pinned(bytes) : allocate_on_host(bytes);
  }
  bool pins_memory() const override { return !gpu_->maps_memory; }
  std::unique_ptr<Stream> create_stream() override;
  std::unique_ptr<Encoder> create_encoder() override;

  std::vector<Candidate> candidates(const Step& step) override;
  /// What the candidates are made of. There may be none.
  Offers offers(const Step& step);
  std::unique_ptr<Kernel> prepare(const Offer& offer, WeightStore& weights);
  std::unique_ptr<Kernel> prepare(const Launch& launch, Weights weights, double estimated_us);

 private:
  /// The layout of matrices is found when a step first could use them.
  Limits limits_for(const Step& step);

  std::shared_ptr<Gpu> gpu_;
  Limits limits_;
  std::set<std::string> dropped_;
  DeviceInfo info_;
  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<Pipelines> pipelines_;
  std::mutex matrices_mutex_;
  bool has_probed_ = false;
  std::optional<MatrixShape> matrices_;
};

}  // namespace anyfer::vulkan
