#include "graph/primitives/attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "graph/primitives/matmul.hpp"
#include "graph/primitives/views.hpp"

namespace anyfer {

TensorType Attention::infer(InputTypes inputs) const {
  if (!std::isfinite(scale) || scale <= 0) fail("the scale of attention is {}, but must be positive", scale);
  TensorType keys = inputs[1];
  if (keys.rank() >= 2) std::swap(keys.shape.back(), keys.shape.end()[-2]);
  TensorType scores = MatMul{}.infer(std::vector{inputs[0], keys});
  if (inputs.size() > 3) {
    const Shape biased = broadcast_shapes(scores.shape, inputs[3].shape);
    if (!is_float(inputs[3].dtype) || MatMul::operand_shape(scores.shape, biased) != biased) {
      fail("{} cannot be added to the scores, which are {}", to_string(inputs[3]), to_string(scores));
    }
    scores.shape = biased;
  }
  return MatMul{}.infer(std::vector{scores, inputs[2]});
}

Tensor Attention::reference(InputTensors inputs, const TensorType& output) const {
  const auto whole = [&](const Tensor& x) {
    return broadcast_tensor(x, MatMul::operand_shape(x.shape(), output.shape));
  };
  const Tensor queries = whole(inputs[0]), keys = whole(inputs[1]), values = whole(inputs[2]);
  const Shape scores = scores_shape(keys.shape(), output.shape);
  const Tensor bias = inputs.size() > 3 ? broadcast_tensor(inputs[3], scores) : Tensor({DType::f32, scores});
  const int64_t rows = scores.end()[-2], count = scores.back(), depth = keys.shape().back(),
                width = output.shape.back();
  Tensor result(output);
  std::vector<double> weights(count);
  for (int64_t row = 0; row * width < result.count(); ++row) {
    const int64_t first_key = row / rows * count;
    const float* query = queries.values<float>().data() + row * depth;
    for (int64_t k = 0; k < count; ++k) {
      const double dot = std::inner_product(query, query + depth, &keys.values<float>()[(first_key + k) * depth], 0.0);
      weights[k] = dot * scale + bias.values<float>()[row * count + k];
    }
    const double largest = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    for (int64_t column = 0; column < width; ++column) {
      const float* value = &values.values<float>()[first_key * width + column];
      double sum = 0;
      for (int64_t k = 0; k < count; ++k) sum += weights[k] * value[k * width];
      result.values<float>()[row * width + column] = static_cast<float>(sum / total);
    }
  }
  return result;
}

Shape Attention::scores_shape(const Shape& keys, const Shape& output) {
  Shape shape = output;
  shape.back() = keys.end()[-2];
  return shape;
}

}  // namespace anyfer
