#include "graph/primitives/lanes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/view.hpp"

namespace anyfer {
namespace {

using Lane = std::vector<double>;

/// The input's type, once it is known to have float lanes along `axis` that are as long as each of `per_element`.
TensorType checked_lanes(const TensorType& input, int axis, std::initializer_list<Tensor> per_element = {}) {
  if (!is_float(input.dtype)) fail("the operation is not defined for {}", name_of(input.dtype));
  const int64_t length = input.shape[normalise_axis(axis, input.rank())];
  for (const Tensor& tensor : per_element) {
    if (tensor.type() != TensorType{DType::f32, {length}}) {
      fail("{} does not match axis {} of {}", to_string(tensor.type()), axis, to_string(input));
    }
  }
  return {DType::f32, input.shape};
}

/// Applies `transform`, from one Lane to another, to each lane.
template <class Transform>
Tensor map_lanes(const Tensor& input, int axis, const TensorType& output, const Transform& transform) {
  Tensor result({DType::f64, output.shape});
  const int64_t length = input.shape()[axis], inner = row_major_strides(input.shape())[axis];
  const int64_t lanes = result.count() / std::max<int64_t>(output.shape[axis], 1);
  Lane lane(length);
  for (int64_t i = 0; i < lanes; ++i) {
    for (int64_t k = 0; k < length; ++k) lane[k] = input.values<float>()[(i / inner * length + k) * inner + i % inner];
    const Lane mapped = transform(lane);
    for (size_t k = 0; k < mapped.size(); ++k) {
      result.values<double>()[(i / inner * mapped.size() + k) * inner + i % inner] = mapped[k];
    }
  }
  return result.converted(output.dtype);
}

double sum_of(const Lane& lane) { return std::accumulate(lane.begin(), lane.end(), 0.0); }

double squares_of(const Lane& lane) { return std::inner_product(lane.begin(), lane.end(), lane.begin(), 0.0); }

/// Subtracts the mean, and returns it.
double centre(Lane& lane) {
  const double mean = sum_of(lane) / lane.size();
  for (double& value : lane) value -= mean;
  return mean;
}

Lane softmax_of(Lane lane) {
  const double largest = std::ranges::max(lane);  // The shift keeps exp from overflowing.
  for (double& value : lane) value = std::exp(value - largest);
  const double total = sum_of(lane);
  for (double& value : lane) value /= total;
  return lane;
}

}  // namespace

TensorType Reduce::infer(InputTypes inputs) const {
  TensorType output = checked_lanes(inputs[0], axis);
  output.shape[axis] = 1;
  if (kind == Kind::argmax || kind == Kind::argmin) output.dtype = DType::i64;
  return output;
}

Tensor Reduce::reference(InputTensors inputs, const TensorType& output) const {
  return map_lanes(inputs[0], axis, output, [&](const Lane& lane) -> Lane {
    // clang-format off
    switch (kind) {
      case Kind::sum: return {sum_of(lane)};
      case Kind::mean: return {sum_of(lane) / lane.size()};
      case Kind::product: return {std::accumulate(lane.begin(), lane.end(), 1.0, std::multiplies())};
      case Kind::max: return {lane.empty() ? -HUGE_VAL : std::ranges::max(lane)};
      case Kind::min: return {lane.empty() ? HUGE_VAL : std::ranges::min(lane)};
      case Kind::norm: return {std::sqrt(squares_of(lane))};
      case Kind::argmax: return {static_cast<double>(std::ranges::max_element(lane) - lane.begin())};
      default: return {static_cast<double>(std::ranges::min_element(lane) - lane.begin())};
    }
    // clang-format on
  });
}

TensorType Softmax::infer(InputTypes inputs) const { return checked_lanes(inputs[0], axis); }

Tensor Softmax::reference(InputTensors inputs, const TensorType& output) const {
  return map_lanes(inputs[0], axis, output, softmax_of);
}

TensorType Expectation::infer(InputTypes inputs) const {
  TensorType output = checked_lanes(inputs[0], axis, {values});
  output.shape[axis] = 1;
  return output;
}

Tensor Expectation::reference(InputTensors inputs, const TensorType& output) const {
  return map_lanes(inputs[0], axis, output, [&](const Lane& lane) {
    const Lane weights = softmax_of(lane);
    return Lane{std::inner_product(weights.begin(), weights.end(), values.values<float>().begin(), 0.0)};
  });
}

TensorType Normalise::infer(InputTypes inputs) const { return checked_lanes(inputs[0], axis, {scale, shift}); }

Tensor Normalise::reference(InputTensors inputs, const TensorType& output) const {
  return map_lanes(inputs[0], axis, output, [&](Lane lane) {
    centre(lane);
    const double deviation = std::sqrt(squares_of(lane) / lane.size() + epsilon);
    for (size_t k = 0; k < lane.size(); ++k) {
      lane[k] =
          activation(static_cast<float>(lane[k] / deviation * scale.values<float>()[k] + shift.values<float>()[k]));
    }
    return lane;
  });
}

TensorType Moments::infer(InputTypes inputs) const {
  TensorType output = checked_lanes(inputs[0], axis);
  output.shape[axis] = 2;
  return output;
}

Tensor Moments::reference(InputTensors inputs, const TensorType& output) const {
  return map_lanes(inputs[0], axis, output, [&](Lane lane) {
    const double mean = centre(lane), deviation = std::sqrt(squares_of(lane) / lane.size() + epsilon.value_or(0));
    return epsilon ? Lane{mean, 1 / deviation} : Lane{mean - deviation, mean + deviation};
  });
}

}  // namespace anyfer
