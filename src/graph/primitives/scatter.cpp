#include "graph/primitives/scatter.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace anyfer {

TensorType Scatter::infer(InputTypes inputs) const {
  const TensorType &data = inputs[0], &indices = inputs[1], &updates = inputs[2];
  TensorType expected = data;
  int64_t& count = expected.shape[normalise_axis(axis, data.rank())];
  if (indices.rank() == data.rank()) count = indices.shape[axis];
  if (updates != expected || indices != TensorType{DType::i64, expected.shape}) {
    fail("{} cannot place {} along axis {} of {}", to_string(indices), to_string(updates), axis, to_string(data));
  }
  return data;
}

Tensor Scatter::reference(InputTensors inputs, const TensorType& output) const {
  const DType in_flight = is_float(output.dtype) ? DType::f32 : DType::i64;
  const Tensor data = inputs[0].converted(in_flight), updates = inputs[2].converted(in_flight);
  Tensor result = Tensor::from_bytes(data.type(), data.bytes());
  const int64_t length = output.shape[axis], count = updates.shape()[axis];
  const int64_t inner = row_major_strides(output.shape)[axis];
  for (int64_t i = 0; i < updates.count(); ++i) {
    const int64_t index = inputs[1].values<int64_t>()[i];
    if (index < -length || index >= length) continue;
    const int64_t place = (i / (count * inner) * length + (index + length) % length) * inner + i % inner;
    if (is_float(output.dtype)) {
      float& element = result.values<float>()[place];
      element = evaluate_float(combine, updates.values<float>()[i], element);
    } else {
      int64_t& element = result.values<int64_t>()[place];
      element = evaluate_int(combine, updates.values<int64_t>()[i], element);
    }
  }
  return result.converted(output.dtype);
}

}  // namespace anyfer
