#pragma once

// Short ways to make nodes. Axes may be negative, and a view that would change nothing returns its input.

#include "graph/graph.hpp"

namespace anyfer {

/// Adds an input to the graph. Floats of every width are returned as f32.
Value add_input(Graph& graph, std::string name, const TensorType& type);

Value constant(Tensor value);  ///< Floats of every width become f32.
Value scalar(float value);

Value reshape(const Value& x, Shape shape);
Value transpose(const Value& x, AxisOrder permutation);
Value slice(const Value& x, int64_t axis, int64_t start, int64_t length, int64_t step = 1);
Value broadcast(const Value& x, Shape shape);
Value concat(std::vector<Value> parts, int64_t axis);

/// One elementwise operation. A comparison gives booleans, and anything else its operands' type.
Value pointwise(ScalarOp op, std::vector<Value> operands);
/// A cast to f16 or f64 is for a graph's outputs alone.
Value cast(const Value& x, DType dtype);

inline Value operator+(const Value& a, const Value& b) { return pointwise(ScalarOp::add, {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return pointwise(ScalarOp::sub, {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return pointwise(ScalarOp::mul, {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return pointwise(ScalarOp::div, {a, b}); }

/// Build activations with this, not from their formulas: fusion recognises what it makes.
Value activate(const Value& x, const Activation& activation);

Value quantise(const Value& x, const Quantisation& to);
Value dequantise(const Value& bytes, const Quantisation& from);

/// The 1x1 convolution that multiplies by a constant matrix, and its product with the rows of `a` as pixels.
Conv conv_of_matrix(const Value& matrix);
Value multiply_rows(Conv conv, const Value& a);
/// Where `b` is a constant matrix, this makes a convolution.
Value matmul(const Value& a, const Value& b);
Value reduce(Reduce::Kind kind, const Value& x, int64_t axis);
Value softmax(const Value& x, int64_t axis);

}  // namespace anyfer
