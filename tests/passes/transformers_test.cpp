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
