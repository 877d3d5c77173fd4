#pragma once

#include "graph/primitives/sources.hpp"

namespace anyfer {

/// softmax(scale * queries * keys^T + bias) * values, without storing the scores. Inputs: queries [..., Q, D], keys
/// [..., K, D], values [..., K, W], then the bias if there is one, which broadcasts to [..., Q, K]. The leading axes
/// broadcast together. The result for a query whose bias is all -infinity is not defined.
struct Attention {
  static constexpr std::string_view name = "attention";
  float scale = 1;  ///< Positive.

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;

  /// The shape to which the bias broadcasts.
  static Shape scores_shape(const Shape& keys, const Shape& output);
};

}  // namespace anyfer
