#pragma once

#include "graph/primitives/sources.hpp"

namespace anyfer {

/// A network that NVIDIA's compiler has made for a DLA. Nothing else can run it, so its reference fails. The output
/// holds the floats of all the network's outputs, each in row-major order, one after another.
struct Loadable {
  static constexpr std::string_view name = "loadable";
  Tensor file;
  int64_t output_count = 0;

  TensorType infer(InputTypes) const { return {DType::f32, {output_count}}; }
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
