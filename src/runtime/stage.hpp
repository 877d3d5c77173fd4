#pragma once

// The parts of a Runner: what it keeps for each segment of a model.

#include <list>

#include "operators/segment.hpp"
#include "passes/pad_counts.hpp"
#include "runtime/execution.hpp"

namespace anyfer {

class Runner;
struct SegmentStage;

/// A planned graph with its memory. Stages whose counts are padded alike share one.
struct SegmentProgram {
  SegmentProgram(Graph graph, std::shared_ptr<const ExecutionPlan> plan, std::shared_ptr<ArenaPool> arenas,
                 Execution::Ports ports)
      : graph(std::move(graph)), execution(std::move(plan), std::move(arenas), ports) {}

  /// Of its weights, it counts those that are not in `counted` yet.
  size_t bytes(CountedBuffers& counted) const;

  Graph graph;  ///< Empty if the model is not segmented.
  /// For the results of the host's steps just before it, and then its tables.
  std::vector<std::unique_ptr<Buffer>> uploads;
  Execution execution;
  const SegmentStage* user = nullptr;  ///< The one whose inputs are bound, and whose tables it has.
};

/// A tensor on the device, which may be padded.
struct StoredTensor {
  Address address;
  TensorType type;
};

/// A segment that is ready to run. Stages form a tree, so each one's inputs are always at the same addresses.
struct SegmentStage {
  struct Body {
    std::unique_ptr<Runner> runner;
    std::vector<Tensor> inputs;  ///< What it holds, so that what a loop does not change is uploaded once.
  };

  SegmentStage(std::shared_ptr<const Segment> segment, std::shared_ptr<SegmentProgram> program,
               const SegmentStage* previous = nullptr);
  SegmentStage(const SegmentStage&) = delete;
  SegmentStage& operator=(const SegmentStage&) = delete;
  ~SegmentStage();

  bool is_last() const { return !segment || segment->is_last(); }
  Execution& execution() const { return program->execution; }
  /// Where a tensor is once this stage has run.
  const StoredTensor& find(const std::string& name) const;
  /// Gives a later stage's program the host's results, and this stage's inputs and tables if it has another's.
  void load(const TensorsByName& known, Stream& stream) const;
  /// With the stages after it, but without their programs.
  size_t bytes() const;

  std::shared_ptr<const Segment> segment;
  std::shared_ptr<SegmentProgram> program;
  const SegmentStage* previous;
  std::vector<Port> host_results;  ///< Those of the steps just before it that are not empty, as they are padded.
  std::vector<Tensor> tables;
  std::set<int64_t> counts;                     ///< See CountPadding.
  std::map<std::string, StoredTensor> tensors;  ///< Those that it adds.
  std::vector<Port> outputs;                    ///< Of a later stage, with their exact shapes.
  size_t own_bytes = 0;
  std::list<Body> bodies;                                     ///< Of the loops after it. The last to run comes first.
  std::map<std::string, std::unique_ptr<SegmentStage>> next;  ///< By Segment::key_of.
};

}  // namespace anyfer
