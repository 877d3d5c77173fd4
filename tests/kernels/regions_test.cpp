// Chains that a device may run as one kernel. The harness tries each both fused and apart.

#include <cmath>

#include "harness.hpp"
#include "support/chains.hpp"

namespace anyfer::testing {
namespace {

constexpr Activation kRelu{Activation::Kind::clamp, 0, INFINITY};

/// Rounds to bytes, and reads those so that the harness's tolerance in f16 is about one step.
Value to_a_step(const Value& x, int zero_point) {
  return dequantise(transpose(quantise(x, {1.0F / 32, zero_point}), {0, 2, 3, 1}), {5e-3F});
}

class RegionKernels : public KernelTest {
 protected:
  /// The last two layers of a detector's head, whose logits are too small to magnify their rounding.
  Value branch(const Value& x, int64_t between, int64_t outputs) {
    Conv first = random_conv(x.shape()[1], between, padded(3), padded(3)),
         second = random_conv(between, outputs, {}, {});
    first.activation = {Activation::Kind::silu};
    second.weights = random({outputs, between, 1, 1}, 1 / std::sqrt(static_cast<float>(between)));
    return make_node(second, {make_node(first, {x})});
  }

  /// Max pools of one another. From `first_joined` on, the image and their results go to a depthwise convolution.
  void check_pools(const Shape& shape, int64_t size, int count, int first_joined) {
    std::vector<Value> chain{make_node(random_conv(8, shape[1], {}, {}), {image({shape[0], 8, shape[2], shape[3]})})};
    for (int i = 0; i < count; ++i)
      chain.push_back(make_node(Pool{Pool::Kind::max, padded(size), padded(size)}, {chain.back()}));
    const Value joined = concat({chain.begin() + first_joined, chain.end()}, 1);
    const int64_t channels = joined.shape()[1];
    expect_matches_reference({make_node(random_conv(channels, channels, {}, {}, channels), {joined})});
  }

  /// A convolution with SiLU, and then a 1x1 one with a clamp.
  Value chain(const Shape& shape, Window window, int64_t between, int64_t outputs, Residual residual = Residual::none) {
    Conv first = random_conv(shape[1], between, window, window), second = random_conv(between, outputs, {}, {});
    // The second layer must not magnify the first's rounding, as the tolerance is for one layer's.
    second.weights = random({outputs, between, 1, 1}, 1 / std::sqrt(static_cast<float>(between)));
    first.activation = {Activation::Kind::silu};
    second.activation = {Activation::Kind::clamp, -1, 2};
    second.residual = residual;
    std::vector<Value> inputs{make_node(first, {image(shape, 8)})};
    if (residual != Residual::none)
      inputs.push_back(image({shape[0], outputs, inputs[0].shape()[2], inputs[0].shape()[3]}));
    return pointwise(ScalarOp::neg, {make_node(second, inputs)});
  }

  /// A 1x1 layer whose weights do not magnify the rounding of its input. It adds any residual before its activation.
  Value linear(const Value& x, int64_t outputs, Activation activation, const Value& residual = {}) {
    Conv conv = random_conv(x.shape()[1], outputs, {}, {});
    conv.weights = random(conv.weights.shape(), 1 / std::sqrt(static_cast<float>(x.shape()[1])));
    conv.activation = activation;
    conv.residual = residual ? Residual::before_activation : Residual::none;
    return make_node(conv, residual ? std::vector{x, residual} : std::vector{x});
  }

  /// The last layer of one of ResNet's blocks and the first of the next, both of whose results are read.
  void check_seam(Shape shape, int64_t hidden, int64_t outputs) {
    const Value x = image(shape, 8);
    shape[1] = hidden;
    const Value block = linear(x, hidden, kRelu, image(shape, 16));
    expect_regions_match_reference(
        {pointwise(ScalarOp::neg, {linear(block, outputs, kRelu)}), pointwise(ScalarOp::abs, {block})});
  }
};

TEST_F(RegionKernels, AConvolutionAndAPixelwiseOne) {
  expect_matches_reference({chain({2, 16, 37, 21}, padded(3, 2), 32, 32), chain({1, 80, 9, 17}, padded(3), 80, 80)});
  expect_matches_reference({chain({3, 64, 11, 9}, padded(3), 64, 200, Residual::before_activation)});
  expect_matches_reference({chain({1, 128, 12, 10}, padded(3), 128, 24, Residual::after_activation)});
  expect_matches_reference({chain({2, 24, 13, 7}, {}, 104, 136), chain({1, 16, 8, 8}, padded(5), 8, 16)});
}

TEST_F(RegionKernels, ManyMoreTilesThanCores) { expect_matches_reference({chain({5, 16, 90, 94}, padded(3), 24, 16)}); }

TEST_F(RegionKernels, Perceptrons) {
  for (const auto& [width, hidden] : {std::pair{40, 56}, {96, 384}, {128, 520}, {176, 704}}) {
    const Value x = image({2, width, 15, 13});
    const Value y = linear(linear(x, hidden, {Activation::Kind::gelu}), width, {}, x);
    expect_regions_match_reference({pointwise(ScalarOp::neg, {y})});
  }
}

TEST_F(RegionKernels, SeamsOfResidualBlocks) {
  check_seam({3, 64, 9, 11}, 256, 64);
  check_seam({1, 120, 7, 5}, 200, 56);
  check_seam({2, 48, 14, 14}, 72, 128);
  check_seam({1, 128, 19, 17}, 512, 248);
}

TEST_F(RegionKernels, TwoLayersOfOnePixelOrWithARepeatedResidual) {
  check_seam({1, 64, 1, 1}, 136, 64);
  const Value shift = broadcast(image({1, 200, 1, 1}), {2, 200, 9, 7});
  const Value hidden = linear(image({2, 32, 9, 7}), 200, kRelu) + shift;
  expect_regions_match_reference({pointwise(ScalarOp::neg, {linear(hidden, 40, {})})});
}

TEST_F(RegionKernels, ASeamWithManyMoreTilesThanCoresAndChunksThanStages) { check_seam({3, 8, 107, 109}, 840, 8); }

TEST_F(RegionKernels, ScoresAndBoxesOfSeveralLevels) {
  for (const int64_t classes : {3, 80}) {
    std::vector<Value> boxes, scores;
    for (const int64_t side : {13, 8}) {
      const Value x = image({2, 32, side, side + 3});
      boxes.push_back(branch(x, 64, 64));
      scores.push_back(branch(x, 80, classes));
    }
    expect_matches_reference(decoded(boxes, scores));
  }
  // Too wide to be chained, and with a last piece of 16 columns.
  expect_matches_reference(decoded({branch(image({1, 16, 5, 9}), 144, 48), branch(image({1, 16, 2, 3}), 24, 48)},
                                   {branch(image({1, 16, 5, 9}), 144, 136), branch(image({1, 16, 2, 3}), 24, 136)}));
}

TEST_F(RegionKernels, AMapOfClassesInPlanes) {
  expect_regions_match_reference({make_node(random_conv(16, 19, {}, {}), {image({1, 16, 110, 131})})});
}

TEST_F(RegionKernels, ConvolutionsThatEndInBytes) {
  Conv adding = random_conv(32, 144, padded(3), padded(3));
  adding.residual = Residual::before_activation;
  expect_regions_match_reference({to_a_step(make_node(adding, {image({2, 32, 9, 10}), image({2, 144, 9, 10})}), 100),
                                  to_a_step(make_node(random_conv(24, 40, {}, {}), {image({1, 24, 7, 5})}), 131)});
  expect_regions_match_reference({to_a_step(chain({1, 16, 9, 17}, padded(3), 64, 80)->inputs[0], 40)});
}

class BlockKernels : public FusingKernelTest, public ::testing::WithParamInterface<size_t> {};

TEST_P(BlockKernels, MatchTheReference) {
  const ChainCase block = chain_cases()[GetParam()];
  SCOPED_TRACE(block.name);
  expect_regions_match_reference({block.build([&](const Shape& shape) { return input(shape); })});
}

TEST_F(BlockKernels, ThatEndInBytes) {
  for (const ChainCase& block : chain_cases()) {
    if (block.name != "stem" && block.name != "mixed 16" && block.name != "mixed 32") continue;
    SCOPED_TRACE(block.name);
    expect_regions_match_reference(
        {to_a_step(block.build([&](const Shape& shape) { return input(shape); })->inputs[0], 9)});
  }
}

INSTANTIATE_TEST_SUITE_P(Each, BlockKernels, ::testing::Range<size_t>(0, chain_cases().size()));

TEST_F(BlockKernels, AStemOfHalvesWithManyTiles) {
  Conv first = random_conv(3, 8, padded(3, 2), padded(3, 2)), second = random_conv(8, 8, padded(3), padded(3), 8);
  Conv third = random_conv(8, 8, {}, {});
  first.activation = {Activation::Kind::hard_swish};
  second.activation = {Activation::Kind::clamp, 0, 1};
  third.weights = random({8, 8, 1, 1}, 0.3F);
  const Value planes = pointwise(ScalarOp::neg, {input({20, 3, 150, 172})});
  expect_regions_match_reference(
      {pointwise(ScalarOp::neg, {make_node(third, {make_node(second, {make_node(first, {planes})})})})});
}

TEST_F(BlockKernels, StemsWithTheirPools) {
  for (const ChainCase& block : pooled_stem_cases()) {
    SCOPED_TRACE(block.name);
    expect_regions_match_reference({block.build([&](const Shape& shape) { return input(shape); })});
  }
  const Value sums = make_node(random_conv(3, 64, padded(7, 2), padded(7, 2)), {input({2, 3, 14, 30})});
  expect_regions_match_reference({to_a_step(make_node(Pool{Pool::Kind::max, padded(3, 2), padded(3, 2)}, {sums}), 9)});
}

TEST_F(BlockKernels, ConvolutionsOfJoinedImages) {
  for (const ChainCase& block : joined_cases()) {
    SCOPED_TRACE(block.name);
    expect_regions_match_reference({block.build([&](const Shape& shape) { return input(shape); })});
  }
}

TEST_F(RegionKernels, PoolsOfPools) {
  check_pools({2, 32, 20, 20}, 5, 3, 0);
  check_pools({1, 24, 3, 31}, 7, 3, 2);
  check_pools({3, 16, 9, 2}, 3, 2, 2);
}

}  // namespace
}  // namespace anyfer::testing
