#pragma once

#include <unordered_map>

#include "graph/graph.hpp"
#include "graph/network.hpp"

namespace anyfer {

/// The values of a network's tensors while it is being lowered. A subgraph also sees those of the scope around it.
class Scope {
 public:
  explicit Scope(const Network& network, Scope* outer = nullptr) : network_(network), outer_(outer) {}

  void define(const std::string& name, Value value) { values_[name] = std::move(value); }
  Value find(const std::string& name);

  /// Lowers every layer, and returns the network's outputs. Errors name the layer.
  std::vector<Value> lower();

 private:
  void lower_layer(const Layer& layer);

  const Network& network_;
  Scope* outer_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace anyfer
