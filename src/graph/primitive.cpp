#include "graph/primitive.hpp"

#include "core/error.hpp"

namespace anyfer {
namespace {

template <class Op>
concept ViewPrimitive = requires(const Op& op, const View& input) { op.view(input); };

}  // namespace

std::string_view name_of(const Primitive& op) {
  return std::visit([]<class Op>(const Op&) { return Op::name; }, op);
}

bool is_view(const Primitive& op) {
  return std::visit([]<class Op>(const Op&) { return ViewPrimitive<Op>; }, op);
}

std::optional<View> view_through(const Primitive& op, const View& input) {
  const auto apply_view = [&]<class Op>(const Op& primitive) -> std::optional<View> {
    if constexpr (ViewPrimitive<Op>) return primitive.view(input);
    return std::nullopt;
  };
  return std::visit(apply_view, op);
}

Tensor run_reference(const Primitive& op, std::vector<Tensor> inputs, const TensorType& output) {
  for (Tensor& input : inputs) {
    if (is_float(input.dtype())) input = input.converted(DType::f32);
  }
  const TensorType computed{is_float(output.dtype) ? DType::f32 : output.dtype, output.shape};
  const auto run = [&]<class Op>(const Op& primitive) -> Tensor {
    if constexpr (std::is_same_v<Op, Input>) {
      fail("an input has no value");
    } else {
      return primitive.reference(inputs, computed);
    }
  };
  return std::visit(run, op).converted(output.dtype);
}

}  // namespace anyfer
