#include "graph/primitives/views.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace anyfer {

TensorType Reshape::infer(InputTypes inputs) const {
  if (element_count(shape) != inputs[0].count()) {
    fail("{} cannot be reshaped to {}", to_string(inputs[0]), to_string(shape));
  }
  return {inputs[0].dtype, shape};
}

TensorType Transpose::infer(InputTypes inputs) const {
  Shape axes(inputs[0].rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(permutation, axes)) {
    fail("{} does not order the axes of {}", to_string(Shape(permutation.begin(), permutation.end())),
         to_string(inputs[0]));
  }
  return {inputs[0].dtype, View::row_major(inputs[0].shape).transposed(permutation).shape};
}

Tensor Transpose::reference(InputTensors inputs, const TensorType&) const {
  return read_view(inputs[0], *view(View::row_major(inputs[0].shape())));
}

Transpose Transpose::inverse() const {
  Transpose result{permutation};
  for (size_t axis = 0; axis < permutation.size(); ++axis) result.permutation[permutation[axis]] = axis;
  return result;
}

TensorType Slice::infer(InputTypes inputs) const {
  TensorType output = inputs[0];
  int64_t& dim = output.shape[normalise_axis(axis, output.rank())];
  const auto inside = [&](__int128_t index) { return index >= 0 && index < dim; };
  if (length < 0 || step == 0 || (length > 0 && !(inside(start) && inside(start + __int128_t{length - 1} * step)))) {
    fail("{} elements from {} in steps of {} do not fit axis {} of {}", length, start, step, axis, to_string(output));
  }
  dim = length;
  return output;
}

Tensor Slice::reference(InputTensors inputs, const TensorType&) const {
  return read_view(inputs[0], *view(View::row_major(inputs[0].shape())));
}

TensorType Broadcast::infer(InputTypes inputs) const {
  if (broadcast_shapes(inputs[0].shape, shape) != shape) {
    fail("{} does not broadcast to {}", to_string(inputs[0]), to_string(shape));
  }
  return {inputs[0].dtype, shape};
}

Tensor Broadcast::reference(InputTensors inputs, const TensorType&) const { return broadcast_tensor(inputs[0], shape); }

TensorType Concat::infer(InputTypes inputs) const {
  if (inputs.empty()) fail("there is nothing to join");
  TensorType output = inputs[0];
  int64_t& joined = output.shape[normalise_axis(axis, output.rank())];
  for (const TensorType& input : inputs.subspan(1)) {
    TensorType comparable = input;
    if (input.rank() == output.rank()) comparable.shape[axis] = joined;
    if (comparable != output) {
      fail("{} and {} cannot be joined along axis {}", to_string(inputs[0]), to_string(input), axis);
    }
    joined += input.shape[axis];
  }
  return output;
}

Tensor Concat::reference(InputTensors inputs, const TensorType& output) const {
  Tensor result(output);
  int64_t start = 0;
  for (const Tensor& input : inputs) {
    write_view(result, View::row_major(output.shape).sliced(axis, start, input.shape()[axis]), input);
    start += input.shape()[axis];
  }
  return result;
}

Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape) {
  return tensor.shape() == shape ? tensor : read_view(tensor, View::row_major(tensor.shape()).broadcast_to(shape));
}

}  // namespace anyfer
