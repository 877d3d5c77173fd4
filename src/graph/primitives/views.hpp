#pragma once

// Primitives that only rearrange elements. They get no kernel: the layout pass turns them into strides.

#include "core/view.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType&) const { return inputs[0].reshaped(shape); }
  std::optional<View> view(const View& input) const { return input.reshaped(shape); }
};

struct Transpose {
  static constexpr std::string_view name = "transpose";
  AxisOrder permutation;  ///< Output axis i is input axis permutation[i].

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
  std::optional<View> view(const View& input) const { return input.transposed(permutation); }
  Transpose inverse() const;
};

/// Elements start, start + step, ... of one axis, `length` of them. The step may be negative.
struct Slice {
  static constexpr std::string_view name = "slice";
  int axis = 0;
  int64_t start = 0, length = 0, step = 1;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
  std::optional<View> view(const View& input) const { return input.sliced(axis, start, length, step); }
};

struct Broadcast {
  static constexpr std::string_view name = "broadcast";
  Shape shape;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
  std::optional<View> view(const View& input) const { return input.broadcast_to(shape); }
};

struct Concat {
  static constexpr std::string_view name = "concat";
  int axis = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

/// A dense copy of `tensor` in a shape to which it broadcasts.
Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape);

}  // namespace anyfer
