#pragma once

#include <deque>
#include <functional>
#include <memory_resource>
#include <set>
#include <unordered_map>

#include "graph/graph.hpp"
#include "graph/network.hpp"

namespace anyfer {

class Call;

using HostFunction = std::function<std::vector<Tensor>(InputTensors)>;

using Subgraph = std::shared_ptr<const Network>;
/// Runs the body of a loop on the device, for a tensor at each of its inputs.
using BodyRunner = std::function<std::vector<Tensor>(const Subgraph& body, InputTensors)>;
using LoopFunction = std::function<std::vector<Tensor>(InputTensors, const BodyRunner&)>;

/// A layer that runs on the host, because its output's shape depends on the data; or a loop that the host drives.
struct HostStep {
  const Layer* layer;
  std::vector<std::string> inputs;
  LoopFunction function;

  /// The layer's outputs, without those that it leaves out.
  std::vector<std::string> outputs() const;
};

/// The networks that have taken the place of layers while one segment was lowered, such as the iterations of a loop.
struct Replacements {
  std::deque<Network> networks;
  std::shared_ptr<const Replacements> earlier;  ///< Those of earlier segments, of which layers may still remain.
  size_t layers = 0, segments = 0;              ///< With the earlier ones.
};

/// What lowering has left for later, because it depends on values that only a run gives.
struct Remainder {
  std::vector<const Layer*> layers;   ///< In order. They include those of branches that were entered.
  std::set<std::string> deciding;     ///< The tensors whose values some of those layers must know.
  std::vector<HostStep> host_steps;   ///< Their inputs are lowered.
  std::set<const Network*> branches;  ///< Those that were entered.
  std::shared_ptr<const Replacements> replacements;
  std::string reason;  ///< Names the first layer that could not be lowered.
};

/// The values of a network's tensors while it is being lowered. The layers of a branch that is taken join the rest.
class Scope {
 public:
  Scope() = default;
  /// For the segment after the one that has left this, and that hands over so many tensors.
  Scope(const Remainder& previous, size_t carried)
      : remainder_{.branches = previous.branches, .replacements = previous.replacements} {
    values_.reserve(carried + previous.layers.size());
  }

  /// Defines an input or a constant, as opposed to the output of a layer.
  void give(const std::string& name, Value value);
  /// Null if the tensor is not known yet.
  Value find(const std::string& name) const;
  const Remainder& remainder() const { return remainder_; }

  /// Gives the network's constants and lowers its layers, unless it was entered before.
  void enter(const Network& network);
  /// Lowers the layer, or adds it to the remainder. Errors name it.
  void lower(const Layer& layer);

  /// Whether loops have added few enough layers and segments to unroll another iteration.
  bool may_unroll() const;

  // Each ends the lowering of the current layer.
  [[noreturn]] static void postpone();
  [[noreturn]] void postpone_until_known(const std::string& name);
  [[noreturn]] void leave_to_host(HostStep step);
  [[noreturn]] void replace_layer(Network replacement);

 private:
  void give_constants(const Network& network);
  /// Returns the network that takes the layer's place, if there is one.
  const Network* lower_or_leave(const Layer& layer);
  void define(const std::string& name, Value value);
  void lower_now(Call& call);
  void count_folded(Call& call, const Tensor& result);

  std::pmr::monotonic_buffer_resource memory_;  ///< Also holds the names.
  std::pmr::unordered_map<std::string_view, Value> values_{&memory_};
  Remainder remainder_;
  std::shared_ptr<Replacements> replacements_;  ///< This segment's, once there is one.
  size_t given_bytes_ = 0, folded_bytes_ = 0;
};

}  // namespace anyfer
