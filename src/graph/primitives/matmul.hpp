#pragma once

#include "graph/primitives/sources.hpp"

namespace anyfer {

/// [..., M, K] times [..., K, N]. The leading axes broadcast together.
struct MatMul {
  static constexpr std::string_view name = "matmul";

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;

  /// The shape of an operand once its leading axes are broadcast to those of the output.
  static Shape operand_shape(const Shape& operand, const Shape& output);
};

}  // namespace anyfer
