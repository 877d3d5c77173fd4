// What the plans of one model for different shapes have in common.

#include <gtest/gtest.h>

#include "graph/builder.hpp"
#include "runtime/devices.hpp"
#include "runtime/runner.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

/// Two linear layers on sequences of any length. Each plan transposes their matrix.
Model two_layers() {
  const TensorType rows{DType::f32, {1, kUnknownDim, 128}};
  return {"layers",
          Network{{{"x", rows}},
                  {{"y", rows}},
                  {{"matrix", random_tensor({DType::f32, {128, 128}}, 1, 0.1F)}},
                  {{"a", "MatMul", 17, {"x", "matrix"}, {"a"}}, {"y", "MatMul", 17, {"a", "matrix"}, {"y"}}}}};
}

PlanOptions for_length(int64_t length) { return {.shapes = {{"x", {1, length, 128}}}}; }

TEST(Sharing, PlansHoldOneCopyOfTheWeightsThatTheyFold) {
  Model model = two_layers();
  const std::shared_ptr<Device> cpu = open_device("cpu", 1).device;
  const Runner shorter(model, cpu, for_length(3)), longer(model, cpu, for_length(5));
  EXPECT_EQ(shorter.plan().buffers(), longer.plan().buffers());
  EXPECT_LT(longer.plan().weights().bytes(), 1.1 * model.network().constants.at("matrix").bytes().size());
}

TEST(Sharing, FoldedWeightsAreComputedOnceAndNotKept) {
  const std::shared_ptr<Device> cpu = open_device("cpu", 1).device;
  const auto store = std::make_shared<WeightStore>(cpu);
  const Tensor matrix = random_tensor({DType::f32, {128, 128}}, 1, 0.1F);
  int computations = 0;
  std::weak_ptr<std::byte> folded;
  const auto plan_for = [&](int64_t rows) {
    const Tensor copy = Tensor::deferred(matrix.type(), "copy", {matrix}, [&](InputTensors sources) {
      ++computations;
      Tensor result = Tensor::from_bytes(sources[0].type(), sources[0].bytes());
      folded = result.shared_bytes();
      return result;
    });
    Graph graph;
    const Value product = matmul(add_input(graph, "x", {DType::f32, {rows, 128}}), constant(copy));
    graph.outputs = {{"y", product * scalar(2)}};
    return ExecutionPlan(graph, store, Precision::f32);
  };
  const ExecutionPlan first = plan_for(3), second = plan_for(5);
  EXPECT_EQ(computations, 1);
  EXPECT_TRUE(folded.expired());
}

TEST(Sharing, WeightsThatAreFoldedInOtherWaysStayApart) {
  const Value matrix = constant(random_tensor({DType::f32, {64, 64}}, 1, 1));
  const auto folds = [&] {
    return std::vector{matrix,
                       transpose(matrix, {1, 0}),
                       matrix * scalar(2),
                       matrix * scalar(3),
                       matrix + scalar(2),
                       slice(matrix, 0, 0, 32),
                       slice(matrix, 0, 1, 32),
                       slice(matrix, 0, 0, 32, 2),
                       slice(reshape(matrix, {32, 128}), 1, 0, 64),
                       slice(matrix, 1, 0, 32),
                       concat({matrix, matrix}, 0),
                       concat({matrix, matrix}, 1)};
  };
  const std::vector<Value> once = folds(), again = folds();
  for (size_t i = 0; i < once.size(); ++i) {
    for (size_t j = 0; j < once.size(); ++j)
      EXPECT_EQ(once[i].constant()->fingerprint() == again[j].constant()->fingerprint(), i == j) << i << " " << j;
  }
}

TEST(Sharing, LargeMatricesOfHalvesOrBytesStayAsSmallOnTheCpu) {
  const Tensor floats = random_tensor({DType::f32, {1030, 1021}}, 1, 40),
               x = random_tensor({DType::f32, {70, 1030}}, 2, 1);
  for (const DType dtype : {DType::f16, DType::i8}) {
    Tensor matrix = floats.converted(dtype).converted(DType::f32);
    matrix.values<float>().back() = 0;
    const auto result_for = [&](const Tensor& weights, size_t element_bytes) {
      Model model("product", Network{{{"x", x.type()}},
                                     {{"y", {DType::f32, {70, 1021}}}},
                                     {{"w", weights}},
                                     {{"y", "MatMul", 17, {"x", "w"}, {"y"}}}});
      Runner runner(model, open_device("cpu", 2).device);
      EXPECT_NEAR(1.0 * runner.plan().weights().bytes() / weights.count(), element_bytes, 0.1);
      runner.run({x});
      return runner.output(0);
    };
    Tensor inexact = Tensor::from_bytes(matrix.type(), matrix.bytes());
    inexact.values<float>().back() = 1e-20F;
    EXPECT_TRUE(tensors_near(result_for(matrix, size_of(dtype)), result_for(inexact, sizeof(float)), 1e-6));
  }
}

TEST(Sharing, ALongChainOfFoldsIsNotAllDeferred) {
  Value sum = constant(Tensor({DType::f32, {1024}}));
  for (int i = 0; i < 200; ++i) sum = (sum + scalar(1)) * scalar(0.5) + (sum + scalar(1)) * scalar(0.5);
  EXPECT_EQ(sum.constant()->to_floats(), std::vector(1024, 200.F));
}

TEST(Sharing, SegmentsForCountsThatCameUpOnceAreNotKeptWithoutBound) {
  constexpr int64_t kLength = 1 << 17;
  Model model("counts", Network{{{"x", {DType::f32, {kLength}}}},
                                {{"y", {DType::i64, {1, kUnknownDim}}}},
                                {},
                                {{"find", "NonZero", 17, {"x"}, {"y"}}}});
  Runner runner(model, open_device("cpu", 1).device);
  Tensor x = Tensor::from_floats({kLength}, std::vector(kLength, 1.F));
  for (int64_t zeros = 1; zeros <= 30; ++zeros) {
    x.values<float>()[zeros] = 0;
    runner.run({x});
    EXPECT_EQ(runner.output(0).count(), kLength - zeros);
    EXPECT_GT(runner.held_bytes(), kLength * sizeof(int64_t));
    EXPECT_LT(runner.held_bytes(), size_t{24} << 20);
  }
}

TEST(Sharing, RunsOfDifferentShapesTakeTurnsInOneArena) {
  Model model = two_layers();
  const std::shared_ptr<Device> cpu = open_device("cpu", 1).device;
  Runner shorter(model, cpu, for_length(3)), longer(model, cpu, for_length(50));
  for (uint32_t round = 0; round < 4; ++round) {
    Runner& runner = round % 2 == 0 ? shorter : longer;
    const Tensor x = random_tensor(runner.plan().inputs()[0].type, round, 1);
    runner.run({x});
    EXPECT_TRUE(tensors_near(runner.output(0), run_reference(model.graph(for_length(x.shape()[1])), {x})[0], 1e-5));
  }
  // The first was too small for the longer input, and the second has served both since.
  const std::shared_ptr<ArenaPool> pool = model.arenas_on(cpu);
  const ArenaPool::Arena only = pool->take(1, 0);
  EXPECT_EQ(only.number, 2);
  EXPECT_EQ(only.buffer->size(), longer.plan().schedule().arena_bytes);
  EXPECT_EQ(pool->take(1, 0).number, 3);
}

}  // namespace
}  // namespace anyfer::testing
