#pragma once

#include <atomic>
#include <map>

#include "runtime/execution.hpp"
#include "runtime/model.hpp"

namespace anyfer {

struct SegmentStage;
class StageMaker;

/// Runs any model, one run at a time. One whose shapes depend on the data runs as segments: the later ones are planned
/// as their shapes turn up, and kept for runs that meet the same again. Tensors stay on the device between them.
/// The body of a loop has a Runner of its own for each set of shapes.
///
/// If f16 is too narrow for a layer, the model learns to run that in f32, and the run is repeated. Where f16 was asked
/// for by name, it is an error instead.
class Runner {
 public:
  /// The model must outlive it. One that `takes_turns` is among many for different shapes. It keeps even its inputs and
  /// outputs in memory that they share, from reserve_memory() until must_repeat(). `first` may be what the model has
  /// just planned for the same options, which no other runner has.
  Runner(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& options = {}, bool takes_turns = false,
         SegmentPlan first = {});
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// That of the first segment, which has the model's inputs. An overflow replaces it, but references stay valid.
  const ExecutionPlan& plan() const;
  /// Whether there is more than one segment, so that only a run tells the outputs' shapes.
  bool is_segmented() const;

  void reserve_memory();
  /// As in Execution.
  void set_input(size_t index, const Tensor& tensor);
  /// Returns when the outputs are ready on the device.
  void run();
  void run(const std::vector<Tensor>& inputs);

  /// `is_interrupted` is asked before each iteration of a loop, on the thread that runs it. If it says so, the run
  /// fails.
  void interrupt_when(std::function<bool()> is_interrupted) { is_interrupted_ = std::move(is_interrupted); }

  /// For work on the device before and after a run. What is on the stream before start() may write the inputs, and what
  /// is put there afterwards may read the outputs. Only a segmented model waits, or moves its outputs between runs.
  /// A caller that hands the outputs on without waiting says so. It cannot repeat the run, so an overflow is then an
  /// error, from the next start() or must_repeat() that comes after it has happened.
  void start(bool is_awaited = true);
  /// Ask after each start(), once the stream is synchronised. If it is true, f16 overflowed and the outputs are wrong;
  /// the inputs, addresses and bindings are as they were, and the next start() runs those layers in f32.
  [[nodiscard]] bool must_repeat();
  Stream& stream() const;
  Address input_address(size_t index) const;
  Address output_address(size_t index) const;
  /// As in Execution, for a model that is not segmented.
  void bind_input(size_t index, Address address);
  void bind_output(size_t index, Address address);
  void unbind_input(size_t index);
  void unbind_output(size_t index);

  /// Those of the last run.
  const std::vector<Port>& outputs() const;
  /// Copies an output into `tensor`, which is replaced if it has another type or shape.
  void read_output(size_t index, Tensor& tensor);
  Tensor output(size_t index);

  /// A segment's plan, and the layers that run on the host after it.
  struct Placement {
    std::shared_ptr<const ExecutionPlan> plan;
    const Graph* graph;  ///< As it was planned, perhaps padded. Null if the model is not segmented.
    std::vector<const Layer*> host_layers;
  };
  /// Where the last run took place. It is valid until the next.
  std::vector<Placement> placement() const;
  /// What one of those segments read.
  std::vector<Tensor> inputs_of(size_t segment) const;
  /// The memory that it keeps between runs, without weights and what it has given back to the pool. Any thread may ask.
  size_t held_bytes() const { return held_bytes_; }

 private:
  /// For the body of a loop in `outer`.
  Runner(Runner& outer, std::shared_ptr<const Network> body, std::vector<TensorType> input_types);
  void prepare_first_stage(SegmentPlan first, bool takes_turns);
  SegmentPlan plan_first_segment();
  std::vector<Tensor> run_body(SegmentStage& stage, const std::shared_ptr<const Network>& network, InputTensors inputs);

  SegmentStage& last_stage() const;
  /// Reports an overflow in a run that was not waited for, and forgets one that nobody asked about.
  void settle_last_run(bool is_next_awaited);
  /// Plans anew, with more layers in f32, or fails if that is not allowed. There is at least one step.
  void widen(const ExecutionPlan& overflowed, std::span<const size_t> steps);
  SegmentStage& advance(SegmentStage& stage);
  void forget_other_paths();
  /// After a run, when its path holds the packed weights that the next is likely to need.
  void bound_memory();

  Model& model_;
  std::shared_ptr<Device> device_;
  PlanOptions options_;
  Runner* outer_ = nullptr;  ///< This and the next two are set for the body of a loop.
  std::shared_ptr<const Network> body_;
  std::vector<TensorType> body_inputs_;
  std::function<bool()> is_interrupted_;
  Planner planner_;
  std::shared_ptr<ArenaPool> arenas_;  ///< Null if each stage has an arena of its own.
  std::vector<std::shared_ptr<const ExecutionPlan>> replaced_plans_;
  bool is_awaited_ = true;  ///< The last run.
  std::unique_ptr<StageMaker> later_stages_;
  std::unique_ptr<SegmentStage> first_;
  std::vector<SegmentStage*> path_;  ///< The stages of the last run.
  bool has_planned_ = false;         ///< Since its memory was last counted.
  size_t path_bytes_ = 0;            ///< What was left when the stages off the path were last dropped.
  std::atomic<size_t> held_bytes_ = 0;
};

}  // namespace anyfer
