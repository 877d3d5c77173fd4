#pragma once

#include <map>
#include <memory>

#include "operators/scope.hpp"

namespace anyfer {

using TensorsByName = std::map<std::string, Tensor>;

/// As much of a network as can be lowered with what is known. Most networks are one segment. Another follows wherever a
/// shape depends on the data: it is lowered once this one has run, for the values and shapes that came out.
///
/// Segments pass tensors by name. An input of a later segment is the newest tensor of its name among the inputs and
/// outputs of the earlier ones and the host's results.
class Segment {
 public:
  /// The first segment. Its graph has the network's inputs. The network must outlive it and its successors.
  Segment(const Network& network, const std::vector<Shape>& input_shapes);
  /// The first of a loop's body, whose ports have only names. Its outputs have the types that they turn out to have.
  Segment(Subgraph body, InputTypes input_types);
  /// The segment after `previous`, for `known`: the tensors that it fetched, with the host's results added.
  Segment(const Segment& previous, const TensorsByName& known);

  /// The last segment's graph has the network's outputs.
  const Graph& graph() const { return graph_; }
  bool is_last() const { return remainder_.reason.empty(); }
  /// Fails unless it is the last, naming the layer that cuts the network.
  void require_last() const;

  /// The tensors that the host reads once the graph has run.
  const std::vector<Port>& fetched() const { return fetched_; }
  /// Those of them whose values the next segment is lowered for.
  const std::set<std::string>& deciding() const { return remainder_.deciding; }
  const std::vector<HostStep>& host_steps() const { return remainder_.host_steps; }
  /// Runs the host's steps on the fetched tensors, and adds their results.
  void run_host_steps(TensorsByName& known, const BodyRunner& run_body) const;
  /// Equal for all `known` that lead to the same next segment.
  std::string key_of(const TensorsByName& known) const;

 private:
  void finish(const Scope& scope);
  void hand_over(const Scope& scope);

  std::shared_ptr<const Network> network_;
  bool is_body_ = false;
  Graph graph_;
  Remainder remainder_;
  std::vector<Port> fetched_;
  /// What later segments read of all that is lowered so far, but for constants.
  std::map<std::string, Value> carried_;
  /// The constants, of which an export may have thousands. One is listed for each reader, and its name lies in that.
  std::vector<std::pair<const std::string*, Value>> carried_constants_;
  /// Those of the carried that pass as [N, H, W, C]: images that convolutions write so, and that only the device reads.
  std::set<std::string> channels_last_;
};

}  // namespace anyfer
