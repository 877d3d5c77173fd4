#pragma once

#include <map>
#include <set>

#include "graph/network.hpp"

namespace anyfer {

/// A layer that can become an integer convolution: a Conv, or a Gemm or MatMul with a constant matrix.
struct ProductLayer {
  size_t index;          ///< Among the network's layers.
  Tensor weights;        ///< f32, as the layer takes them.
  Tensor bias;           ///< f32 [outputs]; empty for a MatMul.
  int output_axis = 0;   ///< Of the weights.
  int channel_axis = 1;  ///< Of the input.
  int64_t groups = 1;
  int64_t elements = 0;  ///< Of its result.
  bool is_pixelwise = true;
  std::set<size_t> neighbours;  ///< The products before and after it, with no other in between.
  bool is_last = true;          ///< Whether no other follows it.

  int64_t outputs() const { return weights.shape()[output_axis]; }
};

/// Two products whose results are only added to one another, as at the end of a residual block with a projection.
struct ProductSum {
  size_t main, shortcut;  ///< The second has fewer products before it.
};

/// A network made ready to be quantised, and what that needs to know of it.
struct FloatNetwork {
  /// Takes a modernised network. Fails if it has no layer that can be quantised.
  FloatNetwork(Network modern, const std::vector<Shape>& input_shapes);

  Network network;
  std::vector<ProductLayer> products;
  std::vector<ProductSum> sums;

  /// The tensors whose elements reach one another unchanged, as through a Concat or a MaxPool, make a group. They get
  /// one scale, so that those layers move bytes. Only the groups that a product reads are listed, and the results of
  /// shortcuts.
  std::map<std::string, int> group_of;
  int group_count = 0;
  std::set<std::string> moved;  ///< Those of the listed tensors that are made from others of their group.

  const Layer& layer_of(const ProductLayer& product) const { return network.layers[product.index]; }
  const std::string& input_of(const ProductLayer& product) const { return layer_of(product).inputs[0]; }
  const std::string& output_of(const ProductLayer& product) const { return layer_of(product).outputs[0]; }
};

/// The network with these tensors of floats as its only outputs, and nothing that they do not need.
Network ending_at(Network network, const std::vector<std::string>& tensors);

}  // namespace anyfer
