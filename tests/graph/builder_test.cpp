#include "graph/builder.hpp"

#include "support/tensors.hpp"

namespace anyfer {
namespace {

using testing::error_of;
using testing::random_tensor;
using testing::tensors_near;

class Builder : public ::testing::Test {
 protected:
  Value input(Shape shape, DType dtype = DType::f32) { return add_input(graph, "x", {dtype, std::move(shape)}); }

  Tensor evaluate(const Value& output, const Tensor& argument) {
    graph.outputs = {{"y", output}};
    return run_reference(graph, {argument})[0];
  }

  Graph graph;
};

TEST_F(Builder, FoldsConstantsAndNothingElse) {
  EXPECT_EQ((scalar(2) * scalar(3) + scalar(1)).constant()->to_floats(), std::vector{7.0F});
  EXPECT_TRUE((input({1}) + scalar(1)).as<Pointwise>());
}

TEST_F(Builder, DoesNotFoldInStepsWhatIsTooLargeForOne) {
  const Value column = constant(Tensor({DType::f32, {8000, 1}})), row = constant(Tensor({DType::f32, {8000}}));
  EXPECT_FALSE(pointwise(ScalarOp::less, {column, row}).constant());  // 64 MB of booleans, or 256 MB once selected by.
  const Value large = constant(Tensor({DType::f32, {1 << 23}}));
  EXPECT_FALSE(broadcast(concat({large, large}, 0), {4, 1 << 24}).constant());
}

TEST_F(Builder, DoesNotFoldAFewBytesIntoGigabytes) {
  EXPECT_TRUE(broadcast(scalar(1), {100, 100}).constant());
  EXPECT_TRUE(broadcast(scalar(1), {40'000, 40'000}).as<Broadcast>());
}

TEST_F(Builder, EmptyTensorsNeverReachAKernel) {
  const Value x = input({2, 3}), nothing = slice(x, 1, 0, 0);
  EXPECT_TRUE(nothing.constant());
  EXPECT_EQ(concat({nothing, x, nothing}, 1), x);
  EXPECT_EQ(reduce(Reduce::Kind::product, input({2, 0}), 1).constant()->to_floats(), (std::vector{1.0F, 1.0F}));
}

TEST_F(Builder, ViewsThatChangeNothingVanish) {
  const Value x = input({2, 3, 4});
  EXPECT_EQ(reshape(reshape(x, {24}), {2, 3, 4}), x);
  EXPECT_EQ(transpose(transpose(x, {1, 2, 0}), {2, 0, 1}), x);
  EXPECT_EQ(transpose(transpose(x, {1, 2, 0}), {0, 2, 1}).as<Transpose>()->permutation, (std::vector{1, 0, 2}));
  EXPECT_EQ(slice(x, -1, 0, 4), x);
  EXPECT_EQ(broadcast(x, {2, 3, 4}), x);
}

TEST_F(Builder, FloatsOfEveryWidthAreComputedAsF32) {
  EXPECT_EQ(input({2}, DType::f16).dtype(), DType::f32);
  EXPECT_EQ(graph.inputs[0].value.dtype(), DType::f16);
  EXPECT_EQ(constant(Tensor({DType::f64, {2}})).dtype(), DType::f32);
}

TEST_F(Builder, AProductWithAConstantMatrixIsAConvolution) {
  const Tensor argument = random_tensor({DType::f32, {2, 3, 5}}, 1);
  const Value weights = constant(random_tensor({DType::f32, {5, 4}}, 2));
  const Value product = matmul(input(argument.shape()), weights);
  EXPECT_TRUE(product->inputs[0]->inputs[0].as<Conv>());
  EXPECT_TRUE(tensors_near(evaluate(product, argument), *matmul(constant(argument), weights).constant(), 1e-6));
}

TEST_F(Builder, ActivationsEqualTheirFusedForms) {
  using enum Activation::Kind;
  const Tensor argument = random_tensor({DType::f32, {50}}, 1, 8);
  const Value x = input(argument.shape());
  const Activation activations[] = {{clamp, 0, INFINITY},
                                    {clamp, -1, 6},
                                    {leaky_relu, 0.1F},
                                    {leaky_relu, -2},
                                    {leaky_relu, 3},
                                    {sigmoid},
                                    {silu},
                                    {gelu},
                                    {hard_swish}};
  for (const Activation& activation : activations) {
    std::vector<float> expected = argument.to_floats();
    for (float& value : expected) value = activation(value);
    EXPECT_EQ(evaluate(activate(x, activation), argument).to_floats(), expected);
  }
}

TEST_F(Builder, ShapeErrorsSayWhatWasFound) {
  const Value x = input({2, 3}), integers = input({2, 3}, DType::i32);
  EXPECT_EQ(error_of([&] { reshape(x, {5}); }), "f32[2, 3] cannot be reshaped to [5]");
  EXPECT_EQ(error_of([&] { transpose(x, {0, 0}); }), "[0, 0] does not order the axes of f32[2, 3]");
  EXPECT_EQ(error_of([&] { slice(x, 1, 1, 2, 2); }), "2 elements from 1 in steps of 2 do not fit axis 1 of f32[2, 3]");
  EXPECT_EQ(error_of([&] { broadcast(x, {1, 3}); }), "f32[2, 3] does not broadcast to [1, 3]");
  EXPECT_EQ(error_of([&] { concat({x, input({3, 3})}, 1); }), "f32[2, 3] and f32[3, 3] cannot be joined along axis 1");
  EXPECT_EQ(error_of([&] { matmul(x, x); }), "f32[2, 3] and f32[2, 3] are not float matrices that can be multiplied");
  EXPECT_EQ(error_of([&] { integers + x; }), "operand 1 is i32, where f32 is needed");
  EXPECT_EQ(error_of([&] { softmax(integers, 0); }), "the operation is not defined for i32");
  EXPECT_EQ(error_of([&] { make_node(Gather{0}, {x, integers}); }), "i32[2, 3] cannot index axis 0 of f32[2, 3]");
  EXPECT_EQ(error_of([&] { input(Shape(9, 1)); }), "f32[1, 1, 1, 1, 1, 1, 1, 1, 1] has more than 8 axes");
}

TEST_F(Builder, ConvolutionErrorsSayWhatWasFound) {
  const Conv conv{Tensor({DType::f32, {8, 4, 3, 3}}), Tensor({DType::f32, {8}}), {3}, {3}};
  const auto error_for = [&](const Shape& shape) { return error_of([&] { make_node(conv, {input(shape)}); }); };
  EXPECT_EQ(error_for({1, 6, 5, 5}),
            "the input f32[1, 6, 5, 5] has 6 channels, but the weights [8, 4, 3, 3] with group = 1 expect 4");
  EXPECT_EQ(error_for({1, 4, 2, 5}), "a window of 3 does not fit in a padded input of 2");
  EXPECT_EQ(error_for({4, 5, 5}), "f32[4, 5, 5] is not a batch of float images");
}

TEST_F(Builder, SortsEachValueOnceAfterItsInputs) {
  const Value x = input({2}), square = x * x, sum = square + x, unused = x - square;
  graph.outputs = {{"sum", sum}, {"square", square}};
  EXPECT_EQ(sorted_values(graph), (std::vector{x, square, sum}));
}

TEST_F(Builder, OnlyNewNodesTakeALayersName) {
  const Value x = input({2}), square = x * x, sum = square + x;
  name_new_nodes(sum, "layer");
  EXPECT_EQ(square->layer, "layer");
  EXPECT_EQ(x->layer, "x");
}

TEST_F(Builder, AVeryLongChainDoesNotOverflowTheStack) {
  Value value = input({1});
  for (int i = 0; i < 100'000; ++i) value = pointwise(ScalarOp::neg, {value});
  graph.outputs = {{"y", value}};
  EXPECT_EQ(sorted_values(graph).size(), 100'001);
}

}  // namespace
}  // namespace anyfer
