#pragma once

#include "graph/primitives/sources.hpp"

namespace anyfer {

/// The i64 indices of the `count` largest floats of each lane, from the largest down. Equal values keep their order,
/// and NaN counts as larger than any number.
struct TopK {
  static constexpr std::string_view name = "top_k";
  int axis = 0;
  int64_t count = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
