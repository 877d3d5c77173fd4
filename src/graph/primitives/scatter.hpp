#pragma once

#include "core/scalar.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

/// A copy of the data in which, for each i in rising order, output[a, indices[a, i, b], b] is combined with
/// updates[a, i, b]. Inputs: the data, i64 indices, and updates of the indices' shape and the data's type. The three
/// differ in length only along `axis`. A negative index counts from the end, and one outside the axis is skipped.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  int axis = 0;
  /// An element becomes combine(update, element): add, mul, min or max, or cast to replace it.
  ScalarOp combine = ScalarOp::cast;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
