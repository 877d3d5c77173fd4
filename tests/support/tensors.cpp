#include "support/tensors.hpp"

#include <cmath>
#include <random>

#include "core/error.hpp"

namespace anyfer::testing {

Tensor random_tensor(const TensorType& type, unsigned seed, float scale) {
  std::mt19937 random(seed);
  if (is_float(type.dtype)) {
    Tensor tensor({DType::f32, type.shape});
    for (float& value : tensor.values<float>()) value = std::uniform_real_distribution(-scale, scale)(random);
    return tensor.converted(type.dtype);
  }
  std::uniform_int_distribution<int64_t> range(type.dtype == DType::boolean ? 0 : -9,
                                               type.dtype == DType::boolean ? 1 : 9);
  Tensor tensor({DType::i64, type.shape});
  for (int64_t& value : tensor.values<int64_t>()) value = range(random);
  return tensor.converted(type.dtype);
}

::testing::AssertionResult tensors_near(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type()) {
    return ::testing::AssertionFailure() << to_string(actual.type()) << " is not " << to_string(expected.type());
  }
  const Tensor found = actual.converted(DType::f64), wanted = expected.converted(DType::f64);
  const double allowed = is_float(expected.dtype()) ? tolerance : 0;
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < found.count(); ++i) {
    const double a = found.values<double>()[i], b = wanted.values<double>()[i];
    const bool near = std::isfinite(b) && std::abs(a - b) <= allowed * (1 + std::abs(b));
    if (!near && a != b && !(std::isnan(a) && std::isnan(b)) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << text("{} of {} elements of {} differ; element {} is {}, not {}", wrong,
                                               found.count(), to_string(expected.type()), first,
                                               found.values<double>()[first], wanted.values<double>()[first]);
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace anyfer::testing
