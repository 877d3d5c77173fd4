#include <random>

#include "harness.hpp"

namespace anyfer::testing {
namespace {

using Kind = Activation::Kind;

class ConvKernels : public KernelTest {
 protected:
  /// Checks a convolution as a last layer, which stores f32, and as an inner one, which stores the precision's type
  /// into the middle of a wider image.
  void check(const Shape& shape, const Conv& conv, int64_t margin = 0) {
    SCOPED_TRACE(to_string(shape) + " with " + to_string(conv.weights.shape()));
    const Shape output{shape[0], conv.output_channels(), conv.y.output_length(shape[2]),
                       conv.x.output_length(shape[3])};
    std::vector<Value> inputs{conv.has_thin_input() ? input(shape) : image(shape, margin)};
    if (conv.residual != Residual::none) inputs.push_back(image(output, margin));
    const Value last = transpose(make_node(conv, inputs), {0, 2, 3, 1});
    const Conv beside = random_conv(shape[1], 8, conv.y, conv.x);
    const Value inner =
        concat({make_node(beside, {inputs[0]}), make_node(conv, inputs), make_node(beside, {inputs[0]})}, 1);
    expect_matches_reference({last, pointwise(ScalarOp::neg, {inner})});
  }
};

TEST_F(ConvKernels, ThreeByThree) {
  check({1, 16, 21, 19}, random_conv(16, 16, padded(3), padded(3)));
  check({2, 64, 9, 11}, random_conv(64, 80, padded(3), padded(3)), 8);
  check({1, 80, 10, 10}, random_conv(80, 136, padded(3), padded(3)));
  check({1, 256, 5, 6}, random_conv(256, 64, padded(3), padded(3)));
}

TEST_F(ConvKernels, Strided) {
  check({1, 32, 23, 34}, random_conv(32, 64, padded(3, 2), padded(3, 2)), 16);
  check({2, 128, 8, 8}, random_conv(128, 32, padded(3, 2), padded(3, 2)));
  check({2, 48, 13, 9}, random_conv(48, 24, padded(1, 2), padded(1, 2)));
  check({1, 16, 12, 18}, random_conv(16, 32, {2, 2}, {2, 2}));
}

TEST_F(ConvKernels, Pixelwise) {
  check({1, 48, 17, 23}, random_conv(48, 32, {}, {}));
  check({3, 384, 5, 7}, random_conv(384, 264, {}, {}), 8);
  check({1, 1024, 1, 3}, random_conv(1024, 40, {}, {}));
}

TEST_F(ConvKernels, ManyMoreTilesThanCores) {
  check({5, 16, 90, 94}, random_conv(16, 16, padded(3), padded(3)));
  check({3, 16, 150, 150}, random_conv(16, 8, {}, {}));
  // On 132 multiprocessors, some candidates for this have staggered warpgroups.
  check({3, 8, 96, 96}, random_conv(8, 144, padded(3), padded(3)));
}

TEST_F(ConvKernels, ChannelsThatFillNoTile) {
  check({1, 19, 33, 31}, random_conv(19, 37, padded(3, 2), padded(3, 2)));
  check({1, 64, 7, 7}, random_conv(64, 255, {}, {}));
  check({1, 24, 9, 7}, random_conv(24, 1, padded(3), padded(3)), 3);
  check({2, 12, 11, 13}, random_conv(12, 17, padded(3), padded(3)));
}

TEST_F(ConvKernels, FirstLayers) {
  check({2, 3, 37, 41}, random_conv(3, 16, padded(3, 2), padded(3, 2)));
  check({1, 3, 30, 150}, random_conv(3, 64, padded(7, 2), padded(7, 2)));
  check({1, 3, 28, 28}, random_conv(3, 48, {6, 2, 1, 2, 2}, {6, 2, 1, 2, 2}));
  check({1, 3, 32, 48}, random_conv(3, 24, {16, 16}, {16, 16}));
  check({1, 1, 9, 9}, random_conv(1, 5, padded(5), padded(5)));
  expect_matches_reference({make_node(random_conv(3, 16, padded(3), padded(3)), {input({1, 3, 9, 9}, DType::f16)})});
}

TEST_F(ConvKernels, UnevenWindows) {
  check({1, 16, 14, 15}, random_conv(16, 16, padded(3, 1, 2), padded(3, 1, 4)));
  check({1, 16, 9, 20}, random_conv(16, 24, {1, 1, 1, 0, 0}, padded(7)));
  check({1, 32, 10, 10}, random_conv(32, 8, {3, 2, 1, 0, 1}, {2, 3, 1, 3, 0}));
  check({1, 16, 1, 1}, random_conv(16, 16, padded(3), padded(3)));
}

TEST_F(ConvKernels, AlongRows) {
  check({1, 32, 1, 413}, random_conv(32, 40, {}, padded(3)));
  check({2, 19, 3, 45}, random_conv(19, 21, {}, padded(11, 1, 5)), 3);
  check({1, 16, 1, 99}, random_conv(16, 16, {}, {4, 1, 2, 6, 0}));
  check({1, 16, 1, 5}, random_conv(16, 8, {}, padded(5, 1, 12)));
  Conv conv = random_conv(24, 72, {}, padded(7, 1, 3));
  conv.activation = {Kind::leaky_relu, 0.1F};
  conv.residual = Residual::after_activation;
  check({1, 24, 1, 601}, conv, 8);
}

TEST_F(ConvKernels, Depthwise) {
  check({2, 32, 13, 17}, random_conv(32, 32, padded(3), padded(3), 32), 8);
  check({1, 19, 14, 9}, random_conv(19, 19, padded(5, 2), padded(5, 2), 19));
  check({1, 24, 9, 9}, random_conv(24, 24, padded(3, 1, 2), padded(7), 24), 1);
  check({1, 3, 9, 9}, random_conv(3, 3, padded(3), padded(3), 3));
}

TEST_F(ConvKernels, DepthwiseOfEachUsualWindow) {
  for (const int64_t size : {3, 5, 7, 9}) {
    Conv conv = random_conv(72, 72, padded(size), padded(size), 72);
    conv.activation = {Kind::hard_swish};
    conv.residual = size == 3 ? Residual::none : size == 5 ? Residual::before_activation : Residual::after_activation;
    check({2, 72, 9, 15}, conv, 8);
    check({1, 16, 15, 18}, random_conv(16, 16, padded(size, 2), {size, 2, 1, 0, 1}, 16), 2);
  }
}

TEST_F(ConvKernels, SmallChangesAboutALargeMeanSurvive) {
  constexpr float kMean = 12, kGain = 4;  // Rounding at that mean would miss the tolerance of f16 several times over.
  for (const int64_t channels : {16, 19}) {
    Conv narrowing = random_conv(channels, channels, padded(3, 2), padded(3, 2), channels);
    narrowing.weights = *(constant(narrowing.weights) / scalar(kGain)).constant();
    narrowing.bias = *(constant(narrowing.bias) + scalar(kMean)).constant();
    narrowing.activation = {Kind::clamp, 0, INFINITY};
    Conv widening = random_conv(channels, 32, {}, {});
    widening.weights = *(constant(widening.weights) * scalar(kGain)).constant();
    const Value products = reshape(constant(widening.weights), {32, channels}) * constant(narrowing.bias);
    widening.bias = (reduce(Reduce::Kind::sum, products, 1) * scalar(-1)).constant()->reshaped({32});
    expect_matches_reference({make_node(widening, {make_node(narrowing, {image({2, channels, 23, 18})})})});
  }
}

TEST_F(ConvKernels, ResidualsThatAreConstant) {
  for (const Shape& shape : {Shape{1, 64, 9, 11}, Shape{1, 64, 1, 11}}) {
    const Value y = make_node(random_conv(32, 64, {}, {}), {image({3, 32, 9, 11})});
    expect_matches_reference({pointwise(ScalarOp::neg, {y + broadcast(constant(random(shape)), y.shape())})});
  }
}

TEST_F(ConvKernels, GroupsOfFewChannels) {
  check({2, 32, 7, 9}, random_conv(32, 32, padded(3), padded(3), 8));
  check({1, 72, 9, 9}, random_conv(72, 48, padded(3, 2), padded(3, 2), 3), 8);
  check({1, 24, 5, 6}, random_conv(24, 48, {}, {}, 2));
}

TEST_F(ConvKernels, Grouped) {
  check({1, 64, 9, 10}, random_conv(64, 96, padded(3), padded(3), 4));
  check({2, 15, 8, 7}, random_conv(15, 21, padded(3, 2), padded(3), 3));
  check({1, 8, 6, 6}, random_conv(8, 16, padded(3), padded(3), 8));
}

TEST_F(ConvKernels, EveryEpilogue) {
  const Activation activations[] = {{},           {Kind::clamp, 0, INFINITY}, {Kind::clamp, -0.5F, 0.75F},
                                    {Kind::silu}, {Kind::leaky_relu, 0.1F},   {Kind::sigmoid},
                                    {Kind::gelu}, {Kind::hard_swish}};
  int turn = 0;
  for (const Activation& activation : activations) {
    for (int64_t groups : {1, 16}) {
      Conv conv = random_conv(16, 16, padded(3), padded(3), groups);
      conv.activation = activation;
      conv.residual = static_cast<Residual>(turn++ % 3);
      check({1, 16, 6, 9}, conv, 8);
    }
  }
}

TEST_F(ConvKernels, ResidualsOnRaggedChannels) {
  for (Residual residual : {Residual::before_activation, Residual::after_activation}) {
    for (int64_t outputs : {21, 72, 248}) {
      Conv conv = random_conv(32, outputs, {}, {});
      conv.activation = {Kind::silu};
      conv.residual = residual;
      check({2, 32, 7, 5}, conv);
    }
  }
}

TEST_F(ConvKernels, AResidualThatRepeatsItsRow) {
  Conv conv = random_conv(32, 48, {}, {});
  conv.activation = {Kind::silu};
  conv.residual = Residual::before_activation;
  const Value result = make_node(conv, {image({7, 32, 2, 20}), broadcast(image({7, 48, 1, 20}), {7, 48, 2, 20})});
  expect_matches_reference({pointwise(ScalarOp::neg, {result})});
}

TEST_F(ConvKernels, ActivationsSurviveHugeSums) {
  for (Kind kind : {Kind::silu, Kind::sigmoid, Kind::gelu}) {
    Conv conv = random_conv(16, 8, {}, {});
    conv.bias = Tensor::from_floats({8}, {-3e4F, -200, -90, -20, 20, 90, 200, 3e4F});
    conv.activation = {kind};
    check({1, 16, 3, 3}, conv);
  }
}

TEST_F(ConvKernels, CroppedAndSubsampledInputs) {
  const Value cropped = slice(slice(image({2, 16, 12, 21}), 2, 1, 9), 3, 2, 9, 2);
  expect_matches_reference({make_node(random_conv(16, 16, {}, {}), {cropped}),
                            make_node(random_conv(16, 16, padded(3), padded(3)), {cropped})});
}

TEST_F(ConvKernels, RandomGeometry) {
  std::mt19937 random(7);
  const auto pick = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random); };
  const auto window = [&] { return Window{pick(1, 4), pick(1, 3), pick(1, 2), pick(0, 2), pick(0, 2)}; };
  for (int i = 0; i < 12; ++i) {
    const int64_t unit = i % 3 == 0 ? 1 : 8, channels = unit * pick(1, 9), outputs = unit * pick(1, 12);
    const Window y = window(), x = window();
    const Shape shape{pick(1, 2), channels, pick(7, 20), pick(7, 20)};
    check(shape, random_conv(channels, outputs, y, x));
  }
}

}  // namespace
}  // namespace anyfer::testing
