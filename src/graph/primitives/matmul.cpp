#include "graph/primitives/matmul.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/primitives/views.hpp"

namespace anyfer {

TensorType MatMul::infer(InputTypes inputs) const {
  const Shape &a = inputs[0].shape, &b = inputs[1].shape;
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2] || !is_float(inputs[0].dtype) ||
      !is_float(inputs[1].dtype)) {
    fail("{} and {} are not float matrices that can be multiplied", to_string(inputs[0]), to_string(inputs[1]));
  }
  Shape shape = broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return {DType::f32, shape};
}

Tensor MatMul::reference(InputTensors inputs, const TensorType& output) const {
  const Tensor a = broadcast_tensor(inputs[0], operand_shape(inputs[0].shape(), output.shape));
  const Tensor b = broadcast_tensor(inputs[1], operand_shape(inputs[1].shape(), output.shape));
  const int64_t rows = output.shape[output.rank() - 2], columns = output.shape.back(), depth = a.shape().back();
  Tensor result(output);
  // Constants are folded with this in every plan, so it reads along the rows of `b`, for several sums at once.
  constexpr int64_t kRun = 8;
  for (int64_t i = 0, count = 0; i < result.count(); i += count) {
    const float* row = a.values<float>().data() + i / columns * depth;
    const float* column = b.values<float>().data() + i / (rows * columns) * depth * columns + i % columns;
    count = columns - i % columns >= kRun ? kRun : 1;
    double sums[kRun] = {};
    for (int64_t k = 0; k < depth && count == 1; ++k) sums[0] += double{row[k]} * column[k * columns];
    for (int64_t k = 0; k < depth && count == kRun; ++k) {
#pragma GCC unroll kRun
      for (int64_t j = 0; j < kRun; ++j) sums[j] += double{row[k]} * column[k * columns + j];
    }
    std::copy_n(sums, count, &result.values<float>()[i]);
  }
  return result;
}

Shape MatMul::operand_shape(const Shape& operand, const Shape& output) {
  Shape shape = output;
  std::copy(operand.end() - 2, operand.end(), shape.end() - 2);
  return shape;
}

}  // namespace anyfer
