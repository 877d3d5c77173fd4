#include <algorithm>

#include "passes/optimise.hpp"
#include "passes/rebatch.hpp"
#include "schedules.hpp"

namespace anyfer::testing {
namespace {

class Transformers : public PassTest {
 protected:
  static Value turned(const Value& x) { return transpose(x, {0, 1, 3, 2}); }

  Value linear(const Value& x, int64_t outputs) {
    return matmul(x, numbers({x.shape().back(), outputs}) * scalar(0.2F)) + numbers({outputs});
  }

  /// Two heads of 8 over [windows, 5, 16], sliced from one projection. `adjust` changes the scores.
  template <class Adjust>
  Value self_attention(const Value& x, const Adjust& adjust) {
    const int64_t windows = x.shape()[0];
    const Value all = transpose(reshape(linear(x, 48), {windows, 5, 3, 2, 8}), {2, 0, 3, 1, 4});
    const auto part = [&](int index) { return reshape(slice(all, 0, index, 1), {windows, 2, 5, 8}); };
    const Value scores = matmul(part(0) * scalar(0.6F), turned(part(1)) * scalar(0.6F));
    const Value mixed = matmul(softmax(adjust(scores), -1), part(2));
    return linear(reshape(transpose(mixed, {0, 2, 1, 3}), x.shape()), 16) + x;
  }
};

TEST_F(Transformers, AttentionReadsAndWritesItsProjectionsInPlace) {
  ASSERT_EQ(steps_of({self_attention(input({1, 5, 16}), std::identity())}), "conv attention conv+residual");
  EXPECT_FLOAT_EQ(schedule.steps[1].as<Attention>()->scale, 0.36F);
}

TEST_F(Transformers, ProjectionsOfOneInputAreJoined) {
  const auto heads = [&](const Value& x) { return transpose(reshape(linear(x, 16), {1, 5, 2, 8}), {0, 2, 1, 3}); };
  const auto attention = [&](const Value& queries, const Value& keys, const Value& values) {
    return matmul(softmax(matmul(heads(queries), turned(heads(keys))), -1), heads(values));
  };
  const Value x = input({1, 5, 16}), y = input({1, 5, 16});
  EXPECT_EQ(steps_of({attention(x, x, x)}), "conv attention");
  EXPECT_EQ(schedule.steps[0].output.shape()[1], 48);
  EXPECT_EQ(steps_of({attention(x, x, y)}), "conv conv attention");
  EXPECT_EQ(steps_of({attention(x, y, x)}), "conv conv conv attention");
}

TEST_F(Transformers, CosineAttentionHasAScaleForEachHead) {
  const auto unit = [&](const Value& x) {
    return x / pointwise(ScalarOp::sqrt, {reduce(Reduce::Kind::sum, x * x, -1)});
  };
  const Value scores = matmul(unit(input({3, 2, 5, 8})), turned(input({3, 2, 5, 8}))) * numbers({2, 1, 1});
  EXPECT_EQ(steps_of({matmul(softmax(scores, -1), input({3, 2, 5, 8}))}), "reduce pointwise attention");
}

TEST_F(Transformers, WindowShufflesJoinTheirNeighbours) {
  const auto rolled = [](Value x, int64_t shift) {
    for (int axis = 1; axis <= 2 && shift % 6 != 0; ++axis)
      x = concat({slice(x, axis, shift, 6 - shift), slice(x, axis, 0, shift)}, axis);
    return x;
  };
  const auto block = [&](const Value& x, int64_t shift) {
    const Value normalised = make_node(Normalise{3, 1e-5F, *numbers({8}).constant(), *numbers({8}).constant()}, {x});
    const auto swapped = [](const Value& split) { return transpose(split, {0, 1, 3, 2, 4, 5}); };
    const Value windows = reshape(swapped(reshape(rolled(normalised, shift), {1, 2, 3, 2, 3, 8})), {4, 9, 8});
    const Value projected = linear(softmax(linear(windows, 8), 1), 8);
    return x + rolled(reshape(swapped(reshape(projected, {1, 2, 2, 3, 3, 8})), x.shape()), 6 - shift);
  };
  EXPECT_EQ(steps_of({block(input({1, 6, 6, 8}), 0)}), "normalise conv softmax copy conv+residual");
  EXPECT_EQ(steps_of({block(input({1, 6, 6, 8}), 1)}), "normalise gather conv softmax gather conv+residual");
}

TEST_F(Transformers, ALayerThatMixesAnOddCountOfTokensLeavesItsResidualAlone) {
  const Value x = input({1, 5, 16});
  const Value mixed = transpose(linear(input({1, 16, 8}), 5), {0, 2, 1});
  ASSERT_EQ(steps_of({x + mixed}), "conv pointwise");
  EXPECT_EQ(schedule.steps[0].output.shape()[1], 8);
}

TEST_F(Transformers, PatchesAreUnfoldedInOneCopy) {
  const Value x = conv(transpose(input({1, 4, 6, 8}), {0, 3, 1, 2}), 8);
  const Value patches = reshape(transpose(reshape(x, {16, 2, 3, 2}), {0, 2, 1, 3}), {1, 8, 6, 4});
  EXPECT_EQ(steps_of({softmax(reshape(transpose(patches, {0, 3, 2, 1}), {4, 6, 8}), -1)}), "conv copy softmax");
}

TEST_F(Transformers, BatchesNeedNoCopies) {
  Graph graph;
  graph.outputs = {{"y", self_attention(add_input(graph, "x", {DType::f32, {1, 5, 16}}), std::identity())}};
  const Graph batched = rebatch(optimise(graph), 3);
  const Schedule steps = make_schedule(batched, Precision::f32, 1);
  EXPECT_EQ(steps.steps.size(), 3);
  const std::vector<Tensor> inputs = random_inputs(batched, 1);
  EXPECT_TRUE(tensors_near(run_schedule(steps, batched, inputs)[0], run_reference(batched, inputs)[0], 1e-5));
}

TEST_F(Transformers, ABiasAndAMaskBetweenReshapesAreAddedOnce) {
  const auto shifted = [&](const Value& scores) {
    const Value windows = reshape((scores + numbers({2, 5, 5})) / scalar(2), {2, 3, 2, 5, 5});
    return reshape(numbers({3, 1, 5, 5}) + windows, scores.shape());
  };
  ASSERT_EQ(steps_of({self_attention(input({6, 5, 16}), shifted)}), "conv attention conv+residual");
  EXPECT_EQ(schedule.constants.at(0).count(), 3 * 2 * 5 * 5);
}

TEST_F(Transformers, ProductsMayFlattenTheirBatches) {
  const Value scores = reshape(matmul(input({6, 5, 4}), input({6, 4, 7})), {2, 3, 5, 7});
  const Value weights = softmax(scores + input({2, 1, 1, 7}), -1);
  EXPECT_EQ(steps_of({matmul(reshape(weights, {6, 5, 7}), input({6, 7, 3}))}), "attention");
}

TEST_F(Transformers, AMaskMayReplaceScoresAndHideEveryKey) {
  const Value hidden = input({1, 5, 7}, DType::boolean),
              rows = constant(Tensor::from_floats({5, 1}, {0, 0, -INFINITY, 0, 0}));
  const Value scores =
      pointwise(ScalarOp::select, {hidden, scalar(-3e38F), matmul(input({2, 5, 4}), input({2, 4, 7}))});
  const auto guarded = [](const Value& x) {
    const Value no = constant(Tensor({DType::boolean, {}}));
    return pointwise(ScalarOp::select,
                     {pointwise(ScalarOp::equal, {pointwise(ScalarOp::equal, {x, x}), no}), scalar(0), x});
  };
  const Value values = input({2, 7, 3});
  EXPECT_EQ(steps_of({matmul(softmax(scores, -1), values)}), "pointwise attention");
  EXPECT_EQ(steps_of({matmul(guarded(softmax(scores + rows, -1)), values)}),
            "pointwise reduce pointwise attention pointwise");
  const Value unmasked = matmul(input({2, 5, 4}), input({2, 4, 7})) + constant(Tensor({DType::f32, {5, 7}}));
  ASSERT_EQ(steps_of({matmul(guarded(softmax(unmasked, -1)), values)}), "attention");
  EXPECT_EQ(schedule.steps[0].inputs.size(), 3);
}

TEST_F(Transformers, DeformableAttentionIsOneStep) {
  constexpr int64_t kHeads = 2, kChannels = 4, kQueries = 5, kPoints = 3;
  for (const int64_t images : {1, 2}) {
    const int64_t batch = images * kHeads;
    const Value values = input({images, 4 * 3 + 2 * 2, kHeads, kChannels}),
                points = input({images, kQueries, kHeads, 2, kPoints, 2});
    std::vector<Value> levels;
    for (const auto& [level, start, height, width] : {std::array<int64_t, 4>{0, 0, 4, 3}, {1, 12, 2, 2}}) {
      const Value rows = reshape(slice(values, 1, start, height * width), {images, height * width, kHeads * kChannels});
      const Value map = reshape(transpose(rows, {0, 2, 1}), {batch, kChannels, height, width});
      const Value own =
          transpose(reshape(slice(points, 3, level, 1), {images, kQueries, kHeads, kPoints, 2}), {0, 2, 1, 3, 4});
      const Value samples = make_node(
          GridSample{{1}}, {reshape(own, {batch, kQueries * kPoints, 1, 2}),
                            broadcast(scalar(1), {batch, kQueries * kPoints, 1}), transpose(map, {0, 2, 3, 1})});
      levels.push_back(reshape(transpose(samples, {0, 2, 1}), {batch, kChannels, kQueries, 1, kPoints}));
    }
    const Value weights = reshape(transpose(input({images, kQueries, kHeads, 2 * kPoints}), {0, 2, 1, 3}),
                                  {batch, 1, kQueries, 2 * kPoints});
    const Value sums =
        reduce(Reduce::Kind::sum, reshape(concat(levels, 3), {batch, kChannels, kQueries, 2 * kPoints}) * weights, 3);
    const std::string steps = steps_of({transpose(reshape(sums, {images, kHeads * kChannels, kQueries}), {0, 2, 1})});
    EXPECT_TRUE(steps == "grid_sample" || steps == "grid_sample copy") << steps;  // The output's layout may need one.
  }
}

TEST_F(Transformers, ASpelledOutLayerNormalisationIsOneStep) {
  const Value x = input({2, 5, 16}), deviation = x - reduce(Reduce::Kind::mean, x, 2);
  const Value variance = reduce(Reduce::Kind::mean, pointwise(ScalarOp::pow, {deviation, scalar(2)}), 2);
  EXPECT_EQ(
      steps_of({deviation / pointwise(ScalarOp::sqrt, {variance + scalar(1e-3F)}) * numbers({16}) + numbers({16})}),
      "normalise");
}

TEST_F(Transformers, AttentionMayBeTransposed) {
  const Value all = reshape(conv(image(8), 32), {1, 2, 16, 30});
  const Value scores = matmul(turned(slice(all, 2, 0, 4)), slice(all, 2, 4, 4)) * scalar(0.5F);
  const Value mixed = matmul(slice(all, 2, 8, 8), turned(softmax(scores, -1)));
  EXPECT_EQ(steps_of({pixels(conv(reshape(mixed, {1, 16, 6, 5}), 8))}), "conv attention conv");
}

TEST_F(Transformers, WhatOnlyLooksLikeAttentionStays) {
  const Value scores = matmul(input({2, 5, 4}), input({2, 4, 5})), values = input({2, 5, 3});
  EXPECT_EQ(steps_of({matmul(softmax(scores, 1), values)}), "matmul softmax matmul");
  EXPECT_EQ(steps_of({matmul(softmax(scores * scalar(-1), 2), values)}), "matmul pointwise softmax matmul");
  const Value weights = softmax(scores, 2);
  EXPECT_EQ(steps_of({matmul(weights, values), weights}), "matmul softmax matmul");
}

TEST_F(Transformers, PatchesBecomePixelsInOneCopy) {
  const auto embedded = [&](int64_t patch) {
    Conv embed = random_conv(3, 16, patch, 1);
    embed.y = embed.x = {patch, patch};
    return pixels(make_node(embed, {input({1, 3, 30, 33})}));
  };
  for (const Precision precision : {Precision::f32, Precision::f16}) {
    ASSERT_EQ(steps_of({embedded(8)}, precision), "copy conv");
    EXPECT_TRUE(schedule.steps[1].as<Conv>()->is_pixelwise());
    ASSERT_EQ(steps_of({embedded(14)}, precision), "copy copy conv");
    EXPECT_EQ(schedule.steps[2].as<Conv>()->input_channels(), 592);
  }
  EXPECT_EQ(steps_of({embedded(4)}), "conv");
}

}  // namespace
}  // namespace anyfer::testing
