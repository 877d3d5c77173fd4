#pragma once

#include <functional>
#include <optional>
#include <unordered_set>

#include "backends/weight_store.hpp"
#include "graph/graph.hpp"
#include "graph/network.hpp"
#include "passes/schedule.hpp"

namespace anyfer {

/// Picks one of the step's candidates. A region's first stands for its parts as steps of their own, and cannot be
/// prepared.
using KernelChooser = std::function<size_t(const Step& step, const std::vector<Candidate>& candidates)>;

/// The weights that a sum over several plans has met so far.
using CountedBuffers = std::unordered_set<const Buffer*>;

size_t choose_cheapest(const Step& step, const std::vector<Candidate>& candidates);

/// Without a precision, for the device's default.
Doubling doubling_on(const Device& device, std::optional<Precision> precision);

/// The kernels that the device has for a step or a region.
std::vector<Candidate> candidates_for(Device& device, const Step& step);

/// A graph made ready for one device: a kernel for each step, and a place for each tensor. It never changes, so
/// requests on many threads share it.
class ExecutionPlan {
 public:
  /// Without a precision, it takes the device's default. One that the device cannot honour is refused.
  ExecutionPlan(Graph graph, std::shared_ptr<WeightStore> weights, std::optional<Precision> precision,
                const KernelChooser& choose = choose_cheapest);

  Device& device() const { return *weights_->device(); }
  Precision precision() const { return precision_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Schedule& schedule() const { return schedule_; }
  WeightStore& weights() const { return *weights_; }
  /// Those of the store that it holds: its packed weights and its constants.
  const WeightStore::Ledger& buffers() const { return buffers_; }
  /// The size of those that are not in `counted`, to which it adds them.
  size_t weight_bytes(CountedBuffers& counted) const;
  /// About how much of the host's memory its steps and kernels take, without those.
  size_t own_bytes() const;
  const Kernel& kernel(size_t step) const { return *choices_[step].kernel; }
  const std::string& kernel_name(size_t step) const { return choices_[step].name; }
  /// Why the step does not begin a region, if the device has a kernel for chains like that.
  const std::string& why_not_fused(size_t step) const { return choices_[step].why_not_fused; }
  /// Whether any region was on offer, chosen or not.
  bool had_regions() const { return had_regions_; }
  /// Those that f16 is too narrow for on any input.
  const std::vector<size_t>& steps_with_wide_weights() const { return steps_with_wide_weights_; }

  /// Records a run on the given memory: an arena of the schedule's size, and a dense tensor for each port.
  /// `overflows`, if given, has a 32-bit flag for each step, which is raised if f16 is too narrow for that step.
  std::unique_ptr<Recording> record(Buffer& arena, std::span<const Address> inputs, std::span<const Address> outputs,
                                    Buffer* overflows = nullptr) const;
  /// Gives such memory to those steps of an updatable recording that use a storage which `has_moved`.
  void update(Recording& recording, const std::function<bool(const Storage&)>& has_moved, Buffer& arena,
              std::span<const Address> inputs, std::span<const Address> outputs, Buffer* overflows) const;
  /// Where a step's operands are in such memory.
  Bindings bindings(size_t step, Buffer& arena, std::span<const Address> inputs,
                    std::span<const Address> outputs) const;

 private:
  struct Choice {
    std::string name, why_not_fused;
    std::unique_ptr<Kernel> kernel;
    bool has_wide_weights = false;
  };

  void record_step(Encoder& encoder, size_t step, Bindings addresses, Buffer* overflows) const;
  /// Also merges the regions that are chosen.
  void choose_kernels(const KernelChooser& choose);

  std::shared_ptr<WeightStore> weights_;
  Precision precision_;
  std::vector<Port> inputs_, outputs_;
  Schedule schedule_;
  WeightStore::Ledger buffers_;
  std::vector<const Buffer*>
      buffer_list_;  ///< The same, for the plan cache, which goes through them for every new plan.
  std::vector<size_t> steps_with_wide_weights_;
  std::vector<std::shared_ptr<Buffer>> constants_;
  std::vector<Choice> choices_;  ///< For each step.
  bool had_regions_ = false;
};

}  // namespace anyfer
