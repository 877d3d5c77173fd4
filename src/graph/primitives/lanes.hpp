#pragma once

// Primitives that work on each lane of floats: the elements that differ only in their index along `axis`.

#include "graph/primitives/sources.hpp"

namespace anyfer {

/// One value for each lane; the axis stays, with length 1. The arg kinds give the first such index, as i64.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  enum class Kind : uint8_t { sum, mean, product, max, min, argmax, argmin };
  Kind kind = Kind::sum;
  int axis = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

struct Softmax {
  static constexpr std::string_view name = "softmax";
  int axis = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

/// sum(softmax(lane) * values): the mean of a distribution, as detectors regress box sides. The axis keeps length 1.
struct Expectation {
  static constexpr std::string_view name = "expectation";
  int axis = 0;
  Tensor values;  ///< f32 [lane length]

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

/// (lane - mean) / sqrt(variance + epsilon) * scale + shift
struct Normalise {
  static constexpr std::string_view name = "normalise";
  int axis = 0;
  float epsilon = 0;
  Tensor scale, shift;  ///< f32 [lane length]

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
