#pragma once

#include <gmock/gmock.h>

#include <anyfer/anyfer.hpp>

namespace anyfer::testing {

using Floats = std::vector<float>;

/// y = 2 x, for x of [N, 3].
inline Model doubler() {
  const Type type{ANYFER_F32, {-1, 3}};
  const Tensor two = Tensor::allocate({ANYFER_F32, {}}).write<float>({2});
  return Builder(17)
      .input("x", type)
      .constant("two", two)
      .layer("double", "Mul", {"x", "two"}, {"y"})
      .output("y", type)
      .build();
}

inline Tensor floats(const Shape& shape, const Floats& values) {
  return Tensor::allocate({ANYFER_F32, shape}).write(values);
}

inline Device cpu() { return Device("cpu", {"threads=1"}); }

/// The output "y" for the input "x".
inline Tensor run(const Plan& plan, const Tensor& x) {
  Request request(plan);
  request.bind_input("x", x);
  request.run();
  return request.output("y");
}

/// For a function that should throw.
inline auto fails(anyfer_status status, const std::string& cause) {
  using ::testing::Property;
  return ::testing::Throws<Error>(
      ::testing::AllOf(Property(&Error::status, status), Property(&Error::what, ::testing::HasSubstr(cause))));
}

}  // namespace anyfer::testing
