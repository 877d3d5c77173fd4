// Every kernel is judged by these references, so they are judged by values worked out by hand.

#include <cmath>
#include <numeric>

#include "graph/builder.hpp"
#include "support/tensors.hpp"

namespace anyfer {
namespace {

Value floats(Shape shape, const std::vector<float>& values) {
  return constant(Tensor::from_floats(std::move(shape), values));
}

/// 1, 2, 3, ...
Value counting(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), 1);
  return floats(shape, values);
}

/// A node of constants is folded by its reference.
::testing::AssertionResult gives(const Value& value, Shape shape, const std::vector<float>& expected) {
  return testing::tensors_near(*value.constant(),
                               Tensor::from_floats(std::move(shape), expected).converted(value.dtype()), 1e-6);
}

Conv conv_of(const Value& weights, const std::vector<float>& bias) {
  return {
      *weights.constant(), Tensor::from_floats({std::ssize(bias)}, bias), {weights.shape()[2]}, {weights.shape()[3]}};
}

TEST(Reference, Views) {
  const Value x = counting({2, 3});
  EXPECT_TRUE(gives(reshape(x, {3, 2}), {3, 2}, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(gives(transpose(counting({2, 1, 3}), {2, 0, 1}), {3, 2, 1}, {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(gives(slice(x, -1, 2, 2, -2), {2, 2}, {3, 1, 6, 4}));
  EXPECT_TRUE(gives(broadcast(counting({2, 1}), {2, 2}), {2, 2}, {1, 1, 2, 2}));
  EXPECT_TRUE(gives(concat({x, floats({2, 1}, {8, 9})}, 1), {2, 4}, {1, 2, 3, 8, 4, 5, 6, 9}));
}

TEST(Reference, PointwiseBroadcastsAndChangesType) {
  EXPECT_TRUE(gives(floats({2, 1}, {10, 20}) - counting({2}), {2, 2}, {9, 8, 19, 18}));
  const Value small = pointwise(ScalarOp::less, {counting({3}), scalar(3)});
  EXPECT_EQ(small.dtype(), DType::boolean);
  EXPECT_TRUE(gives(pointwise(ScalarOp::select, {small, counting({3}), scalar(-1)}), {3}, {1, 2, -1}));
  EXPECT_TRUE(gives(cast(floats({2}, {-2.7F, 300}), DType::i8), {2}, {-2, 44}));
}

TEST(Reference, ConvolutionDoesNotFlipItsFilter) {
  const Conv conv = conv_of(floats({1, 1, 2, 2}, {1, 0, 0, 10}), {0.5F});
  EXPECT_TRUE(gives(make_node(conv, {counting({1, 1, 3, 3})}), {1, 1, 2, 2}, {51.5F, 62.5F, 84.5F, 95.5F}));
}

TEST(Reference, ConvolutionWithStrideDilationAndUnevenPadding) {
  Conv conv = conv_of(floats({1, 1, 1, 2}, {1, 10}), {0});
  conv.x = {.size = 2, .stride = 2, .dilation = 3, .pad_begin = 1, .pad_end = 2};  // Over 0 1 2 3 4 5 0 0.
  EXPECT_TRUE(gives(make_node(conv, {counting({1, 1, 1, 5})}), {1, 1, 1, 3}, {30, 52, 4}));
}

TEST(Reference, GroupsSeeOnlyTheirOwnChannels) {
  Conv conv = conv_of(floats({2, 2, 1, 1}, {1, 10, 100, 1000}), {0, 0});
  conv.groups = 2;
  EXPECT_TRUE(gives(make_node(conv, {counting({2, 4, 1, 1})}), {2, 2, 1, 1}, {21, 4300, 65, 8700}));
}

TEST(Reference, AResidualComesBeforeOrAfterTheActivation) {
  Conv conv = conv_of(counting({1, 1, 1, 1}), {0});
  conv.activation = {Activation::Kind::clamp, 0, INFINITY};
  const std::vector inputs{floats({1, 1, 1, 2}, {-3, 3}), floats({1, 1, 1, 2}, {5, -5})};
  conv.residual = Residual::before_activation;
  EXPECT_TRUE(gives(make_node(conv, inputs), {1, 1, 1, 2}, {2, 0}));
  conv.residual = Residual::after_activation;
  EXPECT_TRUE(gives(make_node(conv, inputs), {1, 1, 1, 2}, {5, -2}));
}

TEST(Reference, PoolingIgnoresThePadding) {
  const Value x = floats({1, 1, 1, 3}, {-4, -2, -9});
  const Window window{3, 1, 1, 1, 1};
  EXPECT_TRUE(gives(make_node(Pool{Pool::Kind::max, {}, window}, {x}), {1, 1, 1, 3}, {-2, -2, -2}));
  EXPECT_TRUE(gives(make_node(Pool{Pool::Kind::mean, {}, window}, {x}), {1, 1, 1, 3}, {-3, -5, -5.5F}));
}

TEST(Reference, MatrixProductsBroadcastTheirBatches) {
  EXPECT_TRUE(gives(matmul(counting({2, 3}), counting({3, 2})), {2, 2}, {22, 28, 49, 64}));
  EXPECT_TRUE(gives(matmul(counting({2, 1, 1, 2}), counting({2, 2, 1})), {2, 2, 1, 1}, {5, 11, 11, 25}));
}

TEST(Reference, Reductions) {
  using enum Reduce::Kind;
  const Value x = floats({2, 3}, {3, 1, 3, -2, 4, -2});
  EXPECT_TRUE(gives(reduce(sum, x, 0), {1, 3}, {1, 5, 1}));
  EXPECT_TRUE(gives(reduce(mean, x, 0), {1, 3}, {0.5F, 2.5F, 0.5F}));
  EXPECT_TRUE(gives(reduce(product, x, 1), {2, 1}, {9, 16}));
  EXPECT_TRUE(gives(reduce(max, x, 1), {2, 1}, {3, 4}));
  EXPECT_TRUE(gives(reduce(min, x, 1), {2, 1}, {1, -2}));
  EXPECT_TRUE(gives(reduce(argmax, x, 1), {2, 1}, {0, 1}));
  EXPECT_TRUE(gives(reduce(argmin, x, 1), {2, 1}, {1, 0}));
  EXPECT_TRUE(gives(reduce(max, counting({1, 0}), 1), {1, 1}, {-INFINITY}));
}

TEST(Reference, SoftmaxAndItsExpectationSurviveLargeScores) {
  const Value x = floats({2, 2}, {0, 1000, std::log(3.0F), 1000});
  EXPECT_TRUE(gives(softmax(x, 0), {2, 2}, {0.25F, 0.5F, 0.75F, 0.5F}));
  EXPECT_TRUE(gives(make_node(Expectation{0, Tensor::from_floats({2}, {4, 8})}, {x}), {1, 2}, {7, 6}));
}

TEST(Reference, NormaliseUsesThePopulationVariance) {
  const Normalise op{0, 16, Tensor::from_floats({2}, {5, 10}), Tensor::from_floats({2}, {0, 1})};
  EXPECT_TRUE(gives(make_node(op, {floats({2}, {1, 7})}), {2}, {-3, 7}));  // Deviations of 3, over sqrt(9 + 16).
}

TEST(Reference, GatherWrapsNegativeIndicesAndClampsTheRest) {
  const Value indices = constant(Tensor::from_ints({1, 4}, {1, -1, 9, -9}));
  EXPECT_TRUE(gives(make_node(Gather{1}, {counting({2, 3}), indices}), {2, 4}, {2, 3, 3, 1, 5, 6, 6, 4}));
}

}  // namespace
}  // namespace anyfer
