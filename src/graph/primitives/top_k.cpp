#include "graph/primitives/top_k.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"

namespace anyfer {

TensorType TopK::infer(InputTypes inputs) const {
  TensorType output{DType::i64, inputs[0].shape};
  int64_t& length = output.shape[normalise_axis(axis, output.rank())];
  if (!is_float(inputs[0].dtype) || count < 0 || count > length) {
    fail("axis {} of {} does not have {} floats to rank", axis, to_string(inputs[0]), count);
  }
  length = count;
  return output;
}

Tensor TopK::reference(InputTensors inputs, const TensorType& output) const {
  const int64_t length = inputs[0].shape()[axis], inner = row_major_strides(output.shape)[axis];
  Tensor result(output);
  std::vector<int64_t> order(length);
  for (int64_t lane = 0; lane < result.count() / count; ++lane) {
    const float* values = inputs[0].values<float>().data() + lane / inner * length * inner + lane % inner;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t i, int64_t j) {
      const float a = values[i * inner], b = values[j * inner];
      if (std::isnan(a) != std::isnan(b)) return std::isnan(a);
      return a == b || std::isnan(a) ? i < j : a > b;
    });
    for (int64_t k = 0; k < count; ++k) {
      result.values<int64_t>()[(lane / inner * count + k) * inner + lane % inner] = order[k];
    }
  }
  return result;
}

}  // namespace anyfer
