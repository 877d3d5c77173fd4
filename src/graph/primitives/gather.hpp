#pragma once

#include "graph/primitives/sources.hpp"

namespace anyfer {

/// output[a, i, b] = data[a, indices[a, i, b], b]. Inputs: the data, then i64 indices of the same rank; on every other
/// axis the two broadcast together. A negative index counts from the end, and one outside the axis takes its nearer
/// end.
struct Gather {
  static constexpr std::string_view name = "gather";
  int axis = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;

  /// The shape of the data once its other axes are broadcast to those of the output.
  Shape data_shape(const Shape& data, Shape output) const {
    output[axis] = data[axis];
    return output;
  }
};

}  // namespace anyfer
