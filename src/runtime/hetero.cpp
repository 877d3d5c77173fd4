#include "runtime/hetero.hpp"

#include <algorithm>

#include "runtime/fallback_step.hpp"

namespace anyfer {
namespace {

/// Its parts run in turn: the first device's recordings, and between them the fallback steps.
class HeteroRecording final : public Recording {
 public:
  explicit HeteroRecording(std::vector<std::unique_ptr<Recording>> parts) : parts_(std::move(parts)) {}

  void launch(Stream& stream) override {
    for (const std::unique_ptr<Recording>& part : parts_) part->launch(stream);
  }

 private:
  std::vector<std::unique_ptr<Recording>> parts_;
};

class HeteroEncoder final : public Encoder {
 public:
  explicit HeteroEncoder(Device& primary) : primary_(primary) {}

  void begin_step(std::span<const int> after) override {
    ++steps_;
    after_.clear();
    for (const int step : after) {
      if (step >= first_step_) after_.push_back(step - first_step_);  // The earlier parts have ended by then.
    }
  }

  void add_primary(const Kernel& kernel, const Bindings& bindings) {
    if (!open_part_) open_part_ = primary_.create_encoder();
    open_part_->begin_step(after_);
    kernel.record(*open_part_, bindings);
  }

  void add_fallback(std::unique_ptr<Recording> fallback) {
    close_part();
    parts_.push_back(std::move(fallback));
    first_step_ = steps_;
  }

  std::unique_ptr<Recording> finish() override {
    close_part();
    return std::make_unique<HeteroRecording>(std::move(parts_));
  }

 private:
  void close_part() {
    if (open_part_) parts_.push_back(open_part_->finish());
    open_part_.reset();
  }

  Device& primary_;
  std::vector<std::unique_ptr<Recording>> parts_;
  std::unique_ptr<Encoder> open_part_;
  int steps_ = 0, first_step_ = 0;  ///< Begun so far, and before the open part.
  std::vector<int> after_;          ///< Of the current step, counted within the open part.
};

/// A kernel of one of the devices. Without a fallback step it is the first device's.
class PlacedKernel final : public Kernel {
 public:
  PlacedKernel(std::unique_ptr<Kernel> kernel, const Device& primary)
      : place_{primary.info().id}, kernel_(std::move(kernel)) {}
  PlacedKernel(std::unique_ptr<Kernel> kernel, std::shared_ptr<const FallbackStep> fallback)
      : place_{fallback->device().info().id, fallback->bytes_in(), fallback->bytes_out()},
        fallback_(std::move(fallback)),
        kernel_(std::move(kernel)) {}

  void record(Encoder& encoder, const Bindings& bindings) const override {
    auto& parts = static_cast<HeteroEncoder&>(encoder);
    fallback_ ? parts.add_fallback(fallback_->record(*kernel_, bindings)) : parts.add_primary(*kernel_, bindings);
  }

  bool multiplies_in_bf16() const override { return kernel_->multiplies_in_bf16(); }
  const StepPlace& place() const { return place_; }

 private:
  StepPlace place_;
  std::shared_ptr<const FallbackStep> fallback_;
  std::unique_ptr<Kernel> kernel_;
};

class HeteroDevice final : public Device {
 public:
  explicit HeteroDevice(const std::vector<std::shared_ptr<Device>>& devices)
      : primary_(devices.at(0)), info_(primary_->info()) {
    info_.id.insert(0, "hetero:");
    for (const std::shared_ptr<Device>& other : std::span(devices).subspan(1)) {
      others_.push_back(std::make_unique<WeightStore>(other));
      info_.id += "," + other->info().id;
      info_.name += ", " + other->info().name;
    }
  }

  const DeviceInfo& info() const override { return info_; }
  std::vector<Precision> precisions() const override { return primary_->precisions(); }
  int concurrency() const override { return primary_->concurrency(); }

  std::unique_ptr<Buffer> allocate(size_t bytes) override { return primary_->allocate(bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override {
    return primary_->allocate_mirrored(bytes);
  }
  std::unique_ptr<MirroredBuffer> allocate_mapped(size_t bytes) override { return primary_->allocate_mapped(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override { return primary_->allocate_pinned(bytes); }
  std::unique_ptr<Buffer> borrow(void* pointer, size_t bytes) override { return primary_->borrow(pointer, bytes); }
  std::unique_ptr<Stream> create_stream() override { return primary_->create_stream(); }
  std::unique_ptr<Encoder> create_encoder() override { return std::make_unique<HeteroEncoder>(*primary_); }

  std::vector<Candidate> candidates(const Step& step) override {
    std::vector<Candidate> found = primary_->candidates(step);
    for (Candidate& candidate : found) {
      candidate.prepare = [this, prepare = std::move(candidate.prepare)](WeightStore& weights) {
        return std::make_unique<PlacedKernel>(prepare(weights), *primary_);
      };
    }
    for (size_t i = 0; found.empty() && i < others_.size(); ++i) found = detours_to(*others_[i], step);
    return found;
  }

 private:
  static std::vector<Candidate> detours_to(WeightStore& other, const Step& step) {
    const auto fallback = std::make_shared<const FallbackStep>(other.device(), step);
    std::vector<Candidate> found = other.device()->candidates(fallback->step());
    for (Candidate& candidate : found) {
      candidate.prepare = [&other, fallback, prepare = std::move(candidate.prepare)](WeightStore&) {
        return std::make_unique<PlacedKernel>(prepare(other), fallback);
      };
    }
    return found;
  }

  std::shared_ptr<Device> primary_;
  std::vector<std::unique_ptr<WeightStore>> others_;
  DeviceInfo info_;
};

}  // namespace

std::shared_ptr<Device> make_hetero_device(const std::vector<std::shared_ptr<Device>>& devices) {
  return std::make_shared<HeteroDevice>(devices);
}

StepPlace place_of(const ExecutionPlan& plan, size_t step) {
  const auto* placed = dynamic_cast<const PlacedKernel*>(&plan.kernel(step));
  return placed ? placed->place() : StepPlace{plan.device().info().id};
}

}  // namespace anyfer
