#include "operators/types.hpp"

#include <cfloat>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "operators/quantise.hpp"

namespace anyfer {
namespace {

void refuse_u64(DType dtype) {
  if (dtype == DType::u64) fail("the element type u64 is not supported; export the model with i64");
}

}  // namespace

void check_port_type(DType dtype) {
  refuse_u64(dtype);
  if (dtype == DType::f64) fail("the element type f64 is not supported; export the model with f32");
}

Value checked_constant(const Tensor& tensor) {
  refuse_u64(tensor.dtype());
  if (tensor.dtype() == DType::f64) {
    for (const double value : tensor.values<double>()) {
      if (std::isfinite(value) && std::abs(value) > FLT_MAX) fail("the f64 constant {} is not supported in f32", value);
    }
  }
  return constant(tensor.forgettable());
}

Value checked_cast(const Value& x, DType dtype) {
  refuse_u64(dtype);
  if (dtype == DType::f32) return as_floats(x);
  if (!is_float(dtype)) return cast(x, dtype);
  if (dtype == DType::f16 && x.constant()) {
    return constant(Tensor::deferred({dtype, x.shape()}, "convert", {*x.constant()},
                                     [](InputTensors sources) { return sources[0].converted(DType::f16); }));
  }
  Value result = cast(x, DType::f32);
  if (dtype == DType::f64 && !is_float(x.dtype()) && size_of(x.dtype()) > 2) {
    const bool is_exact = x.constant() && result.constant() && result.constant()->to_ints() == x.constant()->to_ints();
    if (!is_exact) fail("a cast from {} to f64 is not supported: f32 would round it", name_of(x.dtype()));
  }
  return result;
}

}  // namespace anyfer
