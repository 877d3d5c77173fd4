// Channel counts that fill no vector, and the rewrites that join or reuse whole layers.

#include <algorithm>
#include <random>

#include "schedules.hpp"

namespace anyfer::testing {
namespace {

Value gate_of(const Value& x) { return activate(x, {Activation::Kind::sigmoid}); }

Value mean_of(const Value& x) {
  const Shape& shape = x.shape();
  return reshape(reduce(Reduce::Kind::mean, reshape(x, {shape[0], shape[1], shape[2] * shape[3]}), 2),
                 {shape[0], shape[1], 1, 1});
}

Value depthwise(const Value& x) {
  Conv conv = random_conv(1, x.shape()[1], 3, 1);
  conv.groups = x.shape()[1];
  return make_node(conv, {x});
}

Value shuffled(const Value& x) {
  return reshape(transpose(reshape(x, {1, 2, x.shape()[1] / 2, 6, 5}), {0, 2, 1, 3, 4}), x.shape());
}

class OddChannels : public PassTest {
 protected:
  /// Whether every step but the last writes whole vectors, and every step reads them.
  bool has_only_whole_vectors() const {
    const auto is_whole = [](const Operand& image) { return image.shape()[1] % 8 == 0 && image.view.offset % 8 == 0; };
    return std::ranges::all_of(schedule.steps, [&](const Step& step) {
      return std::ranges::all_of(step.inputs, is_whole) && (&step == &schedule.steps.back() || is_whole(step.output));
    });
  }
};

TEST_F(OddChannels, ArePaddedThroughAnInvertedResidualBlock) {
  const Value narrow = conv(image(8), 11);
  const Value wide = depthwise(gate_of(conv(narrow, 27)));
  const Value gated = wide * gate_of(conv(conv(mean_of(wide), 3), 27)) + numbers({27, 1, 1});
  EXPECT_EQ(steps_of({pixels(conv(conv(gated, 11) + narrow, 5))}),
            "conv conv+act conv reduce conv conv+act pointwise conv+residual conv");
  EXPECT_TRUE(has_only_whole_vectors());
}

TEST_F(OddChannels, LeaveGapsInAConcatAndAroundASplit) {
  const Value x = image(8), split = conv(x, 26);
  EXPECT_EQ(steps_of({pixels(conv(concat({conv(x, 12), conv(slice(split, 1, 13, 13), 12, 3)}, 1), 5))}),
            "conv conv conv conv");
  EXPECT_TRUE(has_only_whole_vectors());
}

TEST_F(OddChannels, KeepTheirGapsThroughADepthwiseLayerAGateAndAResidual) {
  const auto ghost = [&](const Value& x, int64_t half) {
    const Value first = conv(x, half);
    return concat({first, depthwise(first)}, 1);
  };
  const Value x = image(8), wide = ghost(x, 12);
  const Value gated = wide * gate_of(conv(conv(mean_of(wide), 8), 24));
  EXPECT_EQ(steps_of({pixels(conv(ghost(depthwise(gated), 4) + conv(x, 8), 5))}),
            "conv conv reduce conv conv+act pointwise conv conv conv conv+residual conv");
  EXPECT_TRUE(has_only_whole_vectors());
}

TEST_F(OddChannels, OfASplitStartVectorsWhereTheyAreAdded) {
  const Value split = conv(image(8), 39), first = conv(slice(split, 1, 0, 13), 13, 3);
  const Value second = conv(first + slice(split, 1, 13, 13), 13, 3);
  EXPECT_EQ(steps_of({pixels(conv(concat({first, second, slice(split, 1, 26, 13)}, 1), 5))}),
            "conv conv pointwise conv copy conv");
  EXPECT_TRUE(has_only_whole_vectors());
}

TEST_F(OddChannels, AreShuffledInTheWeights) {
  Value x = shuffled(concat({conv(image(8), 22), conv(image(8), 22)}, 1));
  for (int unit = 0; unit < 3; ++unit) x = shuffled(concat({slice(x, 1, 0, 22), conv(slice(x, 1, 22, 22), 22)}, 1));
  EXPECT_EQ(steps_of({pixels(conv(depthwise(x), 5))}).find("gather"), std::string::npos);
  EXPECT_TRUE(has_only_whole_vectors());
  EXPECT_EQ(steps_of({pixels(pointwise(ScalarOp::exp, {depthwise(shuffled(conv(image(8), 16)))}))}),
            "conv conv gather pointwise");
}

TEST_F(OddChannels, GiveTheReferencesResultsInAnyTangle) {
  std::mt19937 generator(1);
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(generator() % count); };
  for (int graph = 0; graph < 60; ++graph) {
    SCOPED_TRACE(graph);
    std::vector<Value> made{conv(image(8), 9 + pick(20))};
    const auto part_of = [&](const Value& x, int64_t count) {
      return slice(x, 1, pick(x.shape()[1] - count + 1), count);
    };
    for (int layer = 0; layer < 8; ++layer) {
      const Value x = made.back(), other = made[pick(std::ssize(made))];
      const int64_t channels = x.shape()[1], common = std::min(channels, other.shape()[1]);
      const Value next[] = {conv(x, 4 + pick(20)),
                            depthwise(x),
                            part_of(x, 1 + pick(channels)),
                            concat({x, other}, 1),
                            shuffled(channels % 2 == 0 ? x : concat({x, conv(other, 3)}, 1)),
                            part_of(x, common) + part_of(other, common),
                            conv(other, channels) + x,
                            x * gate_of(conv(mean_of(x), channels)),
                            gate_of(x * numbers({channels, 1, 1}))};
      made.push_back(next[pick(std::size(next))]);
    }
    steps_of({pixels(conv(made.back(), 5)), pixels(made[pick(std::ssize(made))])});
  }
}

TEST_F(OddChannels, MayBeReadTwice) {
  const Value x = conv(image(8), 11);
  EXPECT_EQ(steps_of({pixels(conv(concat({x, x}, 1), 8))}), "conv copy copy conv");
}

TEST_F(OddChannels, AreNotBorrowedWhereTheyMayBeInfinite) {
  const Value logarithms = pointwise(ScalarOp::log, {pointwise(ScalarOp::abs, {conv(image(8), 8)})});
  steps_of({pixels(conv(slice(logarithms, 1, 0, 6), 8))});
  EXPECT_EQ(schedule.steps.back().inputs[0].shape()[1], 6);
  const Value mask = constant(Tensor::from_floats({1, 8, 1, 1}, {0, 0, 0, 0, 0, 0, -INFINITY, -INFINITY}));
  for (const Value& other : {mask, logarithms}) {
    steps_of({pixels(conv(slice(conv(image(8), 8) + other, 1, 0, 6), 8))});
    EXPECT_EQ(schedule.steps.back().inputs[0].shape()[1], 6);
  }
}

TEST_F(OddChannels, OfADensePredictionArePaddedAndThenCopied) {
  EXPECT_EQ(steps_of({pixels(conv(transpose(input({1, 120, 110, 8}), {0, 3, 1, 2}), 21))}), "conv copy");
  EXPECT_EQ(schedule.steps[0].output.shape()[1], 24);
}

TEST_F(OddChannels, StayInnermostWhenABatchOfImagesIsEnlarged) {
  const Value x = reshape(conv(transpose(input({2, 6, 5, 8}), {0, 3, 1, 2}), 8), {2, 1, 8, 6, 1, 5, 1});
  steps_of({reduce(Reduce::Kind::sum, reshape(broadcast(x, {2, 1, 8, 6, 2, 5, 2}), {2, 1, 8, 12, 10}), 3)});
  EXPECT_TRUE(schedule.steps.back().inputs[0].view.is_contiguous_along(2));
}

using WholeLayers = PassTest;

TEST_F(WholeLayers, ParallelBranchesBecomeOneConvolution) {
  const Value x = image(8), normalised = x * numbers({1, 8, 1, 1}) + numbers({1, 8, 1, 1});
  EXPECT_EQ(steps_of({pixels(gate_of(normalised + conv(x, 8) + conv(x, 8, 5) + conv(x, 8, 3)))}), "conv+act");
  EXPECT_EQ(steps_of({pixels(x * numbers({1, 8, 1, 1}) + conv(x, 8, 3))}), "conv");
  EXPECT_EQ(steps_of({pixels(conv(x, 8, 3) + gate_of(conv(x, 8)))}), "conv+act conv+residual");
}

TEST_F(WholeLayers, EmbeddingsAreLookedUpAsRows) {
  const Value tokens = transpose(input({1, 5}, DType::i64), {1, 0});
  ASSERT_EQ(steps_of({reduce(Reduce::Kind::sum, make_node(Gather{0}, {numbers({9, 16}), tokens}), 1)}),
            "gather reduce");
  EXPECT_TRUE(schedule.steps[0].output.view.is_contiguous_along(1));
}

TEST_F(WholeLayers, AFirstLayerTakesNoResidual) {
  EXPECT_EQ(steps_of({pixels(conv(image(3), 8, 3) + numbers({1, 8, 6, 5}))}), "conv pointwise");
}

TEST_F(WholeLayers, OnlyCopiesTransposeAroundALayerThatMixesTokens) {
  const auto affine = [&](const Value& x) { return x * numbers({256}) + numbers({256}); };
  const auto linear = [&](const Value& x) { return matmul(x, numbers({256, 256}) * scalar(0.05F)); };
  const Value tokens = linear(input({1, 256, 256}));
  const Value mixed = transpose(linear(transpose(affine(tokens), {0, 2, 1})), {0, 2, 1});
  EXPECT_EQ(steps_of({linear(tokens * numbers({256}) + mixed * numbers({256}))}, Precision::f16),
            "copy conv pointwise copy conv copy pointwise conv");
}

TEST_F(WholeLayers, AGateThatAConvolutionOverTheChannelsGivesIsDense) {
  const Value x = transpose(input({1, 32, 32, 64}), {0, 3, 1, 2});
  const Value gate = reshape(gate_of(conv(input({1, 1, 1, 64}), 1, 3)), {1, 64, 1, 1});
  ASSERT_EQ(steps_of({pixels(x * broadcast(gate, x.shape()))}), "conv+act copy pointwise");
  EXPECT_TRUE(schedule.steps[2].inputs[1].view.is_contiguous_along(1));
}

TEST_F(WholeLayers, ANormalisationOfAWholeImageNeedsNoCopy) {
  const Normalise whole{2, 1e-5F, Tensor::from_floats({240}, std::vector(240, 2.0F)), Tensor({DType::f32, {240}})};
  const Value normalised = reshape(make_node(whole, {reshape(conv(image(8), 8), {1, 1, 240})}), {1, 8, 6, 5});
  EXPECT_EQ(steps_of({pixels(conv(normalised, 8))}), "conv moments moments pointwise conv");
}

TEST_F(WholeLayers, DepthToSpaceCopiesWholePixels) {
  const Value phases = transpose(reshape(conv(image(8), 48, 3), {1, 8, 2, 3, 6, 5}), {0, 1, 4, 2, 5, 3});
  ASSERT_EQ(steps_of({pixels(conv(reshape(phases, {1, 8, 12, 15}), 8))}), "conv copy conv");
  EXPECT_TRUE(schedule.steps[1].inputs[0].view.is_contiguous_along(1));
}

TEST_F(WholeLayers, ALargeProjectionJoinsTheBlocksLastConvolution) {
  const auto block_of = [&](int64_t side) {
    const Value x = transpose(input({1, 2 * side, 2 * side - 1, 8}), {0, 3, 1, 2});
    Conv projection = random_conv(8, 128, 1, 1), first = random_conv(8, 8, 3, 2);
    projection.y.stride = projection.x.stride = first.y.stride = first.x.stride = 2;
    return pixels(conv(make_node(first, {x}), 128) + make_node(projection, {x}));
  };
  EXPECT_EQ(steps_of({block_of(128)}), "conv copy conv");
  EXPECT_EQ(steps_of({block_of(4)}), "conv conv conv+residual");
}

TEST_F(WholeLayers, AMeanOverManyPixelsIsTakenInPieces) {
  const Value features = conv(transpose(input({1, 56, 56, 8}), {0, 3, 1, 2}), 8);
  EXPECT_EQ(steps_of({reduce(Reduce::Kind::mean, reshape(features, {1, 8, 56 * 56}), 2)}), "conv reduce reduce");
}

TEST_F(WholeLayers, AGateIsComputedBeforeTheLayerThatWidensItsImage) {
  const Value wide = conv(image(8), 32);
  const Value gate = gate_of(conv(activate(conv(mean_of(wide), 8), {Activation::Kind::silu}), 32));
  ASSERT_EQ(steps_of({pixels(wide * gate)}), "conv reduce conv+act conv+act pointwise");
  EXPECT_EQ(schedule.steps[1].output.shape()[1], 8);
}

TEST_F(WholeLayers, ADenseBlockGrowsInOnePlace) {
  std::vector<Value> features{conv(image(8), 8)};
  for (int layer = 0; layer < 3; ++layer) features.push_back(conv(concat(features, 1), 8, 3));
  EXPECT_EQ(steps_of({pixels(conv(concat(features, 1), 8))}), "conv conv conv conv conv");
}

TEST_F(WholeLayers, EqualProgramsRunOnceAndIdentitiesNotAtAll) {
  const Value x = image(8);
  const Tensor positions = random_tensor({DType::f32, {6, 5}}, 1);
  const Value same = x * constant(Tensor::from_floats({5}, {1, 1, 1, 1, 1})) + constant(Tensor({DType::f32, {6, 1}}));
  EXPECT_EQ(steps_of({pixels(conv(x + constant(positions), 8)), pixels(conv(same + constant(positions), 8))}),
            "pointwise conv conv");
}

}  // namespace
}  // namespace anyfer::testing
