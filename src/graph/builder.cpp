#include "graph/builder.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/error.hpp"

namespace anyfer {

Value add_input(Graph& graph, std::string name, const TensorType& type) {
  const Value input = make_node(Input{type}, {});
  const Value result = is_float(type.dtype) ? cast(input, DType::f32) : input;
  name_new_nodes(result, name);
  graph.inputs.push_back({std::move(name), input});
  return result;
}

Value constant(Tensor value) {
  if (is_float(value.dtype()) && value.dtype() != DType::f32) {
    value = Tensor::deferred({DType::f32, value.shape()}, "convert", {value},
                             [](InputTensors sources) { return sources[0].converted(DType::f32); });
  }
  return constant_node(std::move(value));
}

Value scalar(float value) { return constant(Tensor::from_bytes({}, std::as_bytes(std::span(&value, 1)))); }

Value reshape(const Value& x, Shape shape) {
  if (x.as<Reshape>()) return reshape(x->inputs[0], std::move(shape));
  return shape == x.shape() ? x : make_node(Reshape{std::move(shape)}, {x});
}

Value transpose(const Value& x, AxisOrder permutation) {
  if (std::ranges::equal(permutation, std::views::iota(0, x.rank()))) return x;
  Value result = make_node(Transpose{permutation}, {x});
  if (const auto* earlier = x.as<Transpose>()) {
    for (int& axis : permutation) axis = earlier->permutation[axis];
    return transpose(x->inputs[0], std::move(permutation));
  }
  return result;
}

Value slice(const Value& x, int64_t axis, int64_t start, int64_t length, int64_t step) {
  const int index = normalise_axis(axis, x.rank());
  if (start == 0 && step == 1 && length == x.shape()[index]) return x;
  return make_node(Slice{index, start, length, step}, {x});
}

Value broadcast(const Value& x, Shape shape) {
  return shape == x.shape() ? x : make_node(Broadcast{std::move(shape)}, {x});
}

Value concat(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  const Concat op{normalise_axis(axis, parts[0].rank())};
  const Value checked = make_node(op, parts);
  const size_t dropped = std::erase_if(parts, [](const Value& part) { return part.type().count() == 0; });
  if (parts.size() == 1) return parts[0];
  return checked.constant() || dropped == 0 ? checked : make_node(op, std::move(parts));
}

Value pointwise(ScalarOp op, std::vector<Value> operands) {
  const DType from = operands.back().dtype();
  Instruction instruction{op, from, is_comparison(op) ? DType::boolean : from};
  for (int i = 0; i < arity(op); ++i) instruction.operands[i] = i;
  return make_node(Pointwise{{instruction}}, std::move(operands));
}

Value cast(const Value& x, DType dtype) {
  return dtype == x.dtype() ? x : make_node(Pointwise{{{ScalarOp::cast, x.dtype(), dtype}}}, {x});
}

Value activate(const Value& x, const Activation& activation) {
  using enum Activation::Kind;
  // clang-format off
  switch (activation.kind) {
    case none: return x;
    case sigmoid: return pointwise(ScalarOp::sigmoid, {x});
    case silu: return pointwise(ScalarOp::silu, {x});
    case gelu: return pointwise(ScalarOp::gelu, {x});
    case hard_swish: return pointwise(ScalarOp::hard_swish, {x});
    default: break;
  }
  // clang-format on
  if (activation.kind == clamp) {
    const Value floored = pointwise(ScalarOp::max, {x, scalar(activation.alpha)});
    return activation.beta == INFINITY ? floored : pointwise(ScalarOp::min, {floored, scalar(activation.beta)});
  }
  return pointwise(activation.alpha <= 1 ? ScalarOp::max : ScalarOp::min, {x, x * scalar(activation.alpha)});
}

Value quantise(const Value& x, const Quantisation& to) { return make_node(Quantise{to}, {x}); }

Value dequantise(const Value& bytes, const Quantisation& from) { return make_node(Dequantise{from}, {bytes}); }

Conv conv_of_matrix(const Value& matrix) {
  const int64_t depth = matrix.shape()[0], columns = matrix.shape()[1];
  return {.weights = transpose(matrix, {1, 0}).constant()->reshaped({columns, depth, 1, 1}),
          .bias = Tensor({DType::f32, {columns}})};
}

Value multiply_rows(Conv conv, const Value& a) {
  Shape shape = a.shape();
  const int64_t depth = std::exchange(shape.back(), conv.output_channels());
  const Value pixels = transpose(reshape(a, {1, 1, a.type().count() / depth, depth}), {0, 3, 1, 2});
  return reshape(transpose(make_node(std::move(conv), {pixels}), {0, 2, 3, 1}), shape);
}

Value matmul(const Value& a, const Value& b) {
  if (!b.constant() || b.rank() != 2 || a.constant() || b.type().count() == 0) return make_node(MatMul{}, {a, b});
  const TensorType operands[] = {a.type(), b.type()};
  MatMul{}.infer(operands);  // For its errors.
  return multiply_rows(conv_of_matrix(b), a);
}

Value reduce(Reduce::Kind kind, const Value& x, int64_t axis) {
  return make_node(Reduce{kind, normalise_axis(axis, x.rank())}, {x});
}

Value softmax(const Value& x, int64_t axis) { return make_node(Softmax{normalise_axis(axis, x.rank())}, {x}); }

}  // namespace anyfer
