#pragma once

#include <span>
#include <string_view>

#include "core/tensor.hpp"

namespace anyfer {

// Every primitive is a struct of its parameters, with a name and two functions:
//   infer      checks the inputs' types and gives the output's;
//   reference  computes the output the plain way. Floats arrive and leave as f32. It folds constants, and every kernel
//              is tested against it.
using InputTypes = std::span<const TensorType>;
using InputTensors = std::span<const Tensor>;

/// A tensor that the caller supplies.
struct Input {
  static constexpr std::string_view name = "input";
  TensorType type;

  TensorType infer(InputTypes) const { return type; }
};

struct Constant {
  static constexpr std::string_view name = "constant";
  Tensor value;

  TensorType infer(InputTypes) const { return value.type(); }
  Tensor reference(InputTensors, const TensorType&) const { return value; }
};

}  // namespace anyfer
