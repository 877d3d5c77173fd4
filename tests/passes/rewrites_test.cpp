#include <numbers>

#include "passes/optimise.hpp"
#include "schedules.hpp"

namespace anyfer::testing {
namespace {

using Kind = Activation::Kind;
using Patterns = PassTest;
using Epilogues = PassTest;
using Programs = PassTest;

Value relu(const Value& x) { return activate(x, {Kind::clamp, 0, INFINITY}); }
Value sigmoid(const Value& x) { return activate(x, {Kind::sigmoid}); }

TEST_F(Patterns, SpelledOutActivationsAreRecognised) {
  const Value x = conv(image(8), 8);
  const Value gaussian = pointwise(ScalarOp::erf, {x / scalar(std::numbers::sqrt2_v<float>)}) + scalar(1);
  const std::pair<Value, Kind> cases[] = {
      {x * sigmoid(x), Kind::silu},
      {sigmoid(x) * x, Kind::silu},
      {x * gaussian * scalar(0.5F), Kind::gelu},
      {x * scalar(0.5F) * gaussian, Kind::gelu},
      {x * (gaussian * scalar(0.5F)), Kind::gelu},
      {x * activate(x + scalar(3), {Kind::clamp, 0, 6}) / scalar(6), Kind::hard_swish},
      {x * activate(x * scalar(1.0F / 6) + scalar(0.5F), {Kind::clamp, 0, 1}), Kind::hard_swish}};
  for (const auto& [formula, kind] : cases) {
    ASSERT_EQ(steps_of({pixels(formula)}), "conv+act");
    EXPECT_EQ(schedule.steps[0].as<Conv>()->activation.kind, kind);
  }
}

TEST_F(Epilogues, AMeanIsTakenOutOnlyIfTheNextBiasCancelsIt) {
  const auto filled = [](const Shape& shape, float number) {
    return Tensor::from_floats(shape, std::vector(TensorType{DType::f32, shape}.count(), number));
  };
  const Conv depthwise{.weights = filled({8, 1, 1, 1}, 1), .bias = filled({8}, 3), .groups = 8};
  const Value x = conv(image(8), 8);
  for (const auto& [bias, steps] : {std::pair{-24.F, "conv conv+act+residual conv"}, {24.F, "conv conv+act conv"}}) {
    const Conv dense{.weights = filled({8, 8, 1, 1}, 1), .bias = filled({8}, bias)};
    EXPECT_EQ(steps_of({pixels(make_node(dense, {relu(make_node(depthwise, {x}))}))}), steps);
  }
}

TEST_F(Patterns, APassChangesNoNodeThatOthersHold) {
  const Value x = input({5});
  const Value held = sigmoid(sigmoid(x * sigmoid(x)));
  const Node* product = held->inputs[0]->inputs[0].node();
  Graph own{.outputs = {{"y", sigmoid(held)}}};
  const Node* last = own.outputs[0].value.node();
  const Graph result = recognise_patterns(std::move(own));
  EXPECT_EQ(held->inputs[0]->inputs[0].node(), product);
  EXPECT_EQ(result.outputs[0].value.node(), last);
  EXPECT_EQ(last->inputs[0]->inputs[0]->inputs[0].as<Pointwise>()->program[0].op, ScalarOp::silu);
}

TEST_F(Patterns, FormulasThatOnlyLookAlikeStay) {
  const Value x = conv(image(8), 8);
  EXPECT_EQ(steps_of({pixels(x * sigmoid(x * scalar(1.702F)))}), "conv pointwise");
  EXPECT_EQ(steps_of({pixels(x * activate(x * scalar(0.2F) + scalar(0.5F), {Kind::clamp, 0, 1}))}), "conv pointwise");
}

TEST_F(Patterns, ASquareIsAProduct) {
  ASSERT_EQ(steps_of({pointwise(ScalarOp::pow, {input({5}), scalar(2)})}), "pointwise");
  EXPECT_EQ(schedule.steps[0].as<Pointwise>()->program.back().op, ScalarOp::mul);
}

TEST_F(Patterns, ASoftmaxUnderOneFilterIsAnExpectation) {
  Conv weigh = random_conv(16, 1, 1, 1);
  weigh.bias = Tensor({DType::f32, {1}});
  const Value x = input({1, 16, 4, 9});
  EXPECT_EQ(steps_of({make_node(weigh, {softmax(x, 1)})}), "expectation");
  const Value turned = transpose(softmax(transpose(x, {0, 3, 2, 1}), 3), {0, 3, 2, 1});
  EXPECT_EQ(steps_of({make_node(weigh, {turned})}), "expectation");
  EXPECT_EQ(steps_of({make_node(weigh, {softmax(x, 2)})}), "softmax conv");
}

TEST_F(Patterns, ABorderOfZerosBecomesPadding) {
  const Value x = image(8), zeros = constant(Tensor({DType::f32, {1, 8, 1, 5}}));
  ASSERT_EQ(steps_of({pixels(conv(concat({zeros, x, zeros, zeros}, 2), 8, 3))}), "conv");
  EXPECT_EQ(schedule.steps[0].as<Conv>()->y, (Window{3, 1, 1, 2, 3}));
  EXPECT_EQ(steps_of({pixels(conv(concat({x, numbers({1, 8, 1, 5})}, 2), 8, 3))}), "copy copy conv");
}

TEST_F(Epilogues, ScalesAndShiftsByChannelJoinTheWeights) {
  const Value x = conv(image(8), 8, 3);
  EXPECT_EQ(steps_of({pixels(relu((x - numbers({8, 1, 1})) / scalar(3) * numbers({8, 1, 1}) + scalar(1)))}),
            "conv+act");
  EXPECT_EQ(steps_of({pixels(x * numbers({5}))}), "conv pointwise");
  EXPECT_EQ(steps_of({pixels(scalar(1) - x)}), "conv pointwise");
  EXPECT_EQ(steps_of({pixels(relu(x) * numbers({8, 1, 1}))}), "conv+act pointwise");
}

TEST_F(Epilogues, ResidualsJoinOnEitherSideOfTheActivation) {
  const Value x = image(8), y = conv(x, 8, 3);
  EXPECT_EQ(steps_of({pixels(relu(y + x))}), "conv+residual+act");
  EXPECT_EQ(steps_of({pixels(x + relu(y))}), "conv+act+residual");
  EXPECT_EQ(steps_of({pixels(sigmoid(x + relu(y)))}), "conv+act+residual pointwise");
  EXPECT_EQ(steps_of({pixels((y + x) * scalar(2))}), "conv+residual pointwise");
}

TEST_F(Epilogues, EveryActivationJoins) {
  const Value x = conv(image(8), 8);
  for (const Activation& activation : {Activation{Kind::clamp, 0, 6}, {Kind::leaky_relu, 0.1F}, {Kind::gelu}}) {
    EXPECT_EQ(steps_of({pixels(activate(x, activation))}), "conv+act");
  }
}

TEST_F(Epilogues, ALinearLayerFusesThroughItsViews) {
  const Value x = input({2, 7, 8});
  EXPECT_EQ(steps_of({relu(matmul(x, numbers({8, 8})) + numbers({8})) + x}), "conv+act+residual");
}

TEST_F(Epilogues, AConvolutionWithTwoReadersIsComputedOnce) {
  const Value x = conv(image(8), 8);
  EXPECT_EQ(steps_of({pixels(x), pixels(relu(x))}), "conv pointwise");
}

class Enlarging : public PassTest {
 protected:
  /// A small image with its pixels repeated, joined to a large one.
  Value neck(int64_t images, int64_t down, int64_t across, bool is_small_first) {
    const Value small = conv(transpose(input({images, 3, 5, 8}), {0, 3, 1, 2}), 16);
    const Value large = conv(transpose(input({images, 3 * down, 5 * across, 8}), {0, 3, 1, 2}), 8);
    const Value repeated = broadcast(reshape(small, {images, 16, 3, 1, 5, 1}), {images, 16, 3, down, 5, across});
    const Value enlarged = reshape(repeated, {images, 16, 3 * down, 5 * across});
    return is_small_first ? concat({enlarged, large}, 1) : concat({large, enlarged}, 1);
  }
};

TEST_F(Enlarging, IsLeftToTheResidualOfTheConvolutionAfterIt) {
  EXPECT_EQ(steps_of({pixels(relu(conv(neck(1, 2, 2, true), 8))), pixels(conv(neck(2, 3, 2, false), 12))}),
            "conv conv conv conv+residual+act conv conv conv conv+residual");
}

TEST_F(Enlarging, StaysForAWindowOrASecondReader) {
  const Value shared = neck(1, 2, 2, true);
  EXPECT_EQ(steps_of({pixels(conv(neck(1, 2, 2, true), 8, 3)), pixels(conv(shared, 8)), pixels(conv(shared, 8))}),
            "conv copy conv conv conv copy conv conv conv");
}

TEST_F(Enlarging, StaysACopyForADeviceThatFusesIt) {
  Graph graph;
  const auto pixels_of = [&](const Shape& shape) {
    return transpose(add_input(graph, "x", {DType::f32, shape}), {0, 3, 1, 2});
  };
  const Value repeated =
      broadcast(reshape(conv(pixels_of({1, 3, 5, 8}), 64), {1, 64, 3, 1, 5, 1}), {1, 64, 3, 2, 5, 2});
  const Value joined = concat({reshape(repeated, {1, 64, 6, 10}), conv(pixels_of({1, 6, 10, 8}), 8)}, 1);
  graph.outputs.push_back({"y", pixels(conv(joined, 8))});
  for (const Doubling doubling : {Doubling::copied, Doubling::free}) {
    const Schedule steps = make_steps(graph, Precision::f32, doubling);
    EXPECT_EQ(steps.steps.back().as<Conv>()->input_channels(), doubling == Doubling::free ? 72 : 8);
  }
}

TEST_F(Enlarging, StaysWhereItWouldMultiplyTheWeights) {
  EXPECT_EQ(steps_of({pixels(conv(neck(1, 2, 8, true), 8))}), "conv copy conv conv");
}

TEST_F(Programs, AChainIsOneStepWithLiterals) {
  const Value x = input({4, 5}), y = input({5});
  ASSERT_EQ(steps_of({sigmoid(x * scalar(2) + y) * x - scalar(1)}), "pointwise");
  EXPECT_EQ(schedule.steps[0].inputs.size(), 2);
}

TEST_F(Programs, ALongChainIsCutAtTheLimit) {
  Value x = input({5});
  for (int i = 0; i <= Pointwise::kMaxInstructions; ++i) x = sigmoid(x);
  EXPECT_EQ(steps_of({x}), "pointwise pointwise");
}

TEST_F(Programs, OnlyCheapWorkIsRepeated) {
  const Value x = input({5}), cheap = x + scalar(1), dear = sigmoid(x);
  EXPECT_EQ(steps_of({relu(cheap), cheap * x}), "pointwise pointwise");
  EXPECT_EQ(steps_of({relu(dear), dear + x}), "pointwise pointwise pointwise");
}

TEST_F(Programs, AnOperationMovesIntoThePartsOfAConcat) {
  const Value x = input({2, 5});
  EXPECT_EQ(steps_of({concat({sigmoid(x), relu(x)}, 0) * numbers({4, 1})}), "pointwise pointwise");
}

}  // namespace
}  // namespace anyfer::testing
