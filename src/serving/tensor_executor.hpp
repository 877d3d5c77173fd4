#pragma once

#include "runtime/runner.hpp"
#include "serving/job.hpp"
#include "serving/placed_tensor.hpp"

namespace anyfer {

struct PhaseTimes {
  double upload_ms = 0, compute_ms = 0, download_ms = 0;
};

/// The tensors of one request. A port with a null tensor is not copied, so the executor's own memory stands for it; but
/// a segmented model's outputs are made by the run, in host memory.
struct TensorJob : Job {
  std::vector<SharedTensor> inputs, outputs;
  PhaseTimes* times = nullptr;  ///< If set, the run waits after each phase to time it.
  /// Asked between the iterations of a loop, as is the job's token. The first yes ends the run, on any device.
  std::function<bool()> interrupt;
  bool is_interrupted = false;
};

/// Runs TensorJobs, and moves their tensors to the device and back.
class TensorExecutor final : public Executor {
 public:
  /// One that serves a single request works in place on that request's tensors, where they are on its device, or large
  /// and in the host's memory where that device works in it. One that is shared copies them, because recording anew for
  /// each would cost far more. One of a cached plan serves a single request too, and takes turns in its memory with
  /// those for other shapes.
  enum class Use : uint8_t { own, cached, shared };

  /// `first` is as for a Runner.
  TensorExecutor(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& options, Use use,
                 SegmentPlan first = {});

  /// Job i has the i-th slice of each port. Returns when all outputs are in their tensors.
  void run(std::span<Job* const> jobs) override;
  /// The same as far as the device lets it, without waiting.
  void start(std::span<Job* const> jobs, bool is_awaited = true);

  size_t held_bytes() const { return runner_.held_bytes(); }
  Runner& runner() { return runner_; }
  /// Of its arenas, inputs and outputs.
  size_t device_bytes() const;

 private:
  /// The tensor of a port that it works on in place, if any.
  struct Slot {
    SharedTensor on_device;
    std::unique_ptr<Buffer> on_host;  ///< It owns nothing: such a device has finished when a run returns.
    const std::byte* host_pointer = nullptr;

    bool is_in_place() const { return on_device || on_host; }
  };

  Slot slot_for(const SharedTensor& tensor) const;
  void bind_in_place(const TensorJob& job);
  void copy_in(const PlacedTensor& tensor, Address to);
  void copy_out(const PlacedTensor& tensor, Address from);
  void make_outputs(TensorJob& job) const;

  Device* device_;
  std::vector<Slot> inputs_, outputs_;  ///< The runner finishes its work before they go.
  Runner runner_;
  bool works_in_place_;
};

}  // namespace anyfer
