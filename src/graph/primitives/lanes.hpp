#pragma once

// Primitives that work on each lane of floats: the elements that differ only in their index along `axis`.

#include <optional>

#include "core/activation.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

/// One value for each lane; the axis stays, with length 1. The arg kinds give the first such index, as i64.
/// A norm is the root of the sum of squares.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  enum class Kind : uint8_t { sum, mean, product, max, min, argmax, argmin, norm };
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

/// activation((lane - mean) / sqrt(variance + epsilon) * scale + shift)
struct Normalise {
  static constexpr std::string_view name = "normalise";
  int axis = 0;
  float epsilon = 0;
  Tensor scale, shift;  ///< f32 [lane length]
  Activation activation;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

/// Two numbers for each lane. With an epsilon they are its mean and 1 / sqrt(variance + epsilon). Without, they are the
/// mean minus and plus the standard deviation. Those two have the lane's own mean and variance, so a long lane can be
/// cut into equal pieces, which they stand in for.
struct Moments {
  static constexpr std::string_view name = "moments";
  int axis = 0;
  std::optional<float> epsilon;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
