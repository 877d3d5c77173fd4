#include "graph/primitives/gather.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/primitives/views.hpp"

namespace anyfer {

TensorType Gather::infer(InputTypes inputs) const {
  const TensorType &data = inputs[0], &indices = inputs[1];
  const int64_t length = data.shape[normalise_axis(axis, data.rank())];
  if (indices.dtype != DType::i64 || indices.rank() != data.rank() || (length == 0 && indices.count() > 0)) {
    fail("{} cannot index axis {} of {}", to_string(indices), axis, to_string(data));
  }
  Shape others = data.shape;
  others[axis] = 1;
  return {data.dtype, broadcast_shapes(others, indices.shape)};
}

Tensor Gather::reference(InputTensors inputs, const TensorType& output) const {
  const Tensor indices = broadcast_tensor(inputs[1], output.shape);
  const int64_t length = inputs[0].shape()[axis], stride = row_major_strides(inputs[0].shape())[axis];
  const View lane_starts = View::row_major(inputs[0].shape()).sliced(axis, 0, 1).broadcast_to(output.shape);
  Tensor result(output);
  visit_element_type(output.dtype, [&]<class T>(T) {
    const int64_t* next = indices.values<int64_t>().data();
    const T* const data = inputs[0].values<T>().data();
    T* to = result.values<T>().data();
    for_each_offset(lane_starts, [&](int64_t start) {
      const int64_t index = *next++;
      const int64_t position = std::clamp<int64_t>(index < 0 ? index + length : index, 0, length - 1);
      *to++ = data[start + position * stride];
    });
  });
  return result;
}

}  // namespace anyfer
