#include <gmock/gmock.h>

#include "core/error.hpp"
#include "import/support/onnx_file.hpp"
#include "runtime/runner.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Model model_of(const Network& network) { return Model(Scratch().write("model.onnx", onnx_bytes(network))); }

std::vector<float> run(Runner& runner, const std::vector<float>& x) {
  runner.set_input(0, Tensor::from_floats(runner.plan().inputs()[0].type.shape, x));
  runner.run();
  return runner.output(0).to_floats();
}

/// The squares of the positive elements of x, as the tensor `name`.
std::vector<Layer> positive_squares(const std::string& name) {
  return {layer("Mul", {"x", "x"}, {"squares"}), layer("Relu", {"x"}, {"positive"}),
          layer("NonZero", {"positive"}, {"found"}), layer("Transpose", {"found"}, {"places"}),
          layer("GatherND", {"squares", "places"}, {name})};
}

Network filter(const Shape& shape) { return {{floats("x", shape)}, {floats("y")}, {}, positive_squares("y")}; }

TEST(Segments, DrawNewNoiseInEachRun) {
  constexpr int kCount = 20'000;
  const auto noisy = [](std::map<std::string, Attribute> attributes) {
    attributes.insert({{"mean", 3.F}, {"scale", 2.F}});
    return model_of({{floats("x", {kCount})},
                     {floats("y")},
                     {},
                     {layer("RandomNormalLike", {"x"}, {"noise"}, attributes), layer("Add", {"x", "noise"}, {"y"})}});
  };
  Model seeded = noisy({{"seed", 1.F}}), unseeded = noisy({});
  const std::vector<float> ones(kCount, 1);
  for (const auto& device : usable_devices()) {
    Runner repeating(seeded, device), changing(unseeded, device);
    const std::vector<float> y = run(repeating, ones);
    double sum = 0, squares = 0;
    for (const float number : y) sum += number, squares += (number - 4) * (number - 4);
    EXPECT_NEAR(sum / kCount, 4, 0.1);
    EXPECT_NEAR(squares / kCount, 4, 0.2);
    EXPECT_EQ(run(repeating, ones), y);
    EXPECT_NE(run(changing, ones), run(changing, ones));
  }
}

TEST(Segments, FollowTheDataAndReuseTheirPlans) {
  Model model = model_of(filter({1, 4}));
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    EXPECT_THAT(run(runner, {1, -2, 3, -4}), ElementsAre(1, 9));
    const auto for_two = runner.placement().at(1).plan;
    EXPECT_THAT(run(runner, {-1, -2, -3, -4}), IsEmpty());
    EXPECT_THAT(run(runner, {1, 2, 3, 4}), ElementsAre(1, 4, 9, 16));
    EXPECT_THAT(run(runner, {0, 5, 0, 6}), ElementsAre(25, 36));
    EXPECT_EQ(runner.placement().at(1).plan, for_two);
  }
}

TEST(Segments, CountsThatDependOnTheDataShareAFewPlans) {
  constexpr int kLength = 120;
  Network network = filter({kLength});
  network.layers = positive_squares("squares_found");
  network.layers.push_back(layer("ReduceMean", {"squares_found"}, {"mean"}));
  network.layers.push_back(layer("Concat", {"squares_found", "mean"}, {"y"}, {{"axis", int64_t{0}}}));
  Model model = model_of(network);
  for (const auto& device : usable_devices()) {
    Runner runner(model, device, {.precision = Precision::f32});
    std::set<std::shared_ptr<const ExecutionPlan>> plans;
    for (int round = 0; round < 2 * kLength; ++round) {
      const int count = 1 + round * 37 % kLength;
      std::vector<float> x(kLength, -1), expected(count + 1, 4);
      std::fill_n(x.end() - count, count, 2);
      ASSERT_THAT(run(runner, x), ::testing::Pointwise(::testing::FloatNear(1e-5F), expected));
      plans.insert(runner.placement().at(1).plan);
    }
    EXPECT_LE(plans.size(), 6);  // For one, for each power of two, and where only the result reaches the next.
  }
}

TEST(Segments, AConvolutionsImageKeepsItsMeaningThroughSeveral) {
  Network network{{floats("x", {1, 2, 1, 3})},
                  {floats("y"), floats("image")},
                  {{"w", Tensor::from_floats({2, 2, 1, 1}, {0, 1, 1, 0})}}};
  network.layers = {layer("Conv", {"x", "w"}, {"image"}),
                    layer("NonZero", {"x"}, {"found"}),
                    layer("Transpose", {"found"}, {"places"}),
                    layer("GatherND", {"image", "places"}, {"values"}),
                    layer("ReduceMax", {"values"}, {"top"}),
                    layer("Sub", {"image", "top"}, {"others"}),
                    layer("NonZero", {"others"}, {"found_again"}),
                    layer("Transpose", {"found_again"}, {"other_places"}),
                    layer("GatherND", {"image", "other_places"}, {"y"})};
  Model model = model_of(network);
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    EXPECT_THAT(run(runner, {1, 0, 3, 4, 5, 6}), ElementsAre(4, 5, 1, 0, 3));
    EXPECT_THAT(runner.output(1).to_floats(), ElementsAre(4, 5, 6, 1, 0, 3));
  }
}

TEST(Segments, APaddedResultOfTheHostIsAnOutputWithoutGaps) {
  Model model =
      model_of({{floats("x", {2, 2})}, {{"y", {DType::i64, {2, kUnknownDim}}}}, {}, {layer("NonZero", {"x"}, {"y"})}});
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    EXPECT_THAT(run(runner, {1, 1, 1, 1}), ElementsAre(0, 0, 1, 1, 0, 1, 0, 1));
    EXPECT_THAT(run(runner, {0, 1, 1, 0}), ElementsAre(0, 1, 1, 0));
    EXPECT_THAT(run(runner, {1, 0, 1, 1}), ElementsAre(0, 1, 1, 0, 0, 1));
  }
}

TEST(Segments, OnlyTheCuttingLayerRunsOnTheHost) {
  Model model = model_of(filter({1, 4}));
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    run(runner, {1, -2, 3, -4});
    const std::vector<Runner::Placement> places = runner.placement();
    ASSERT_EQ(places.size(), 2);
    ASSERT_EQ(places[0].host_layers.size(), 1);
    EXPECT_EQ(places[0].host_layers[0]->type, "NonZero");
    EXPECT_TRUE(places[1].plan->schedule().steps.back().as<Gather>());
  }
}

TEST(Segments, MoreShapesThanAreKeptStillGiveTheRightAnswers) {
  constexpr int kLength = 300;
  Model model = model_of(filter({kLength}));
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    for (int round = 0; round < kLength + 10; ++round) {
      std::vector<float> x(round % kLength, 2);
      x.resize(kLength);
      ASSERT_EQ(run(runner, x), std::vector<float>(round % kLength, 4));
    }
  }
}

TEST(Segments, AnInputMayHoldAShape) {
  Model model = model_of({{floats("x", {6}), {"shape", {DType::i64, {2}}}},
                          {floats("y")},
                          {},
                          {layer("Reshape", {"x", "shape"}, {"table"}), layer("Transpose", {"table"}, {"y"})}});
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    runner.set_input(1, int_tensor({2, 3}));
    EXPECT_THAT(run(runner, {1, 2, 3, 4, 5, 6}), ElementsAre(1, 4, 2, 5, 3, 6));
    runner.set_input(1, int_tensor({4, 2}));
    EXPECT_THAT(error_of([&] { runner.run(); }), HasSubstr("model.onnx: node \"table\" (Reshape): f32[6] cannot be"));
    runner.set_input(1, int_tensor({-1, 2}));
    EXPECT_THAT(run(runner, {1, 2, 3, 4, 5, 6}), ElementsAre(1, 3, 5, 2, 4, 6));
  }
}

TEST(Segments, ABranchMayDependOnTheDataAndBeCutItself) {
  // Both branches name a tensor "squares", and "opposite" passes over a segment that does not read it.
  const Network taken{.outputs = {floats("some")}, .layers = positive_squares("some")};
  const Network other{.outputs = {floats("squares")}, .layers = {layer("Abs", {"x"}, {"squares"})}};
  const Attributes branches{{"then_branch", branch(taken)}, {"else_branch", branch(other)}};
  Model model =
      model_of({{floats("x", {3})},
                {floats("y")},
                {},
                {layer("Neg", {"x"}, {"opposite"}), layer("ReduceSum", {"x"}, {"sum"}),
                 layer("Cast", {"sum"}, {"condition"}, {{"to", int64_t{9}}}),
                 layer("If", {"condition"}, {"first"}, branches), layer("If", {"condition"}, {"second"}, branches),
                 layer("Concat", {"first", "second", "opposite"}, {"y"}, {{"axis", int64_t{0}}})}});
  for (const auto& device : usable_devices()) {
    Runner runner(model, device);
    EXPECT_THAT(run(runner, {-1, 3, 0}), ElementsAre(9, 9, 1, -3, 0));
    EXPECT_THAT(run(runner, {-1, 3, -2}), ElementsAre(1, 3, 2, 1, 3, 2, 1, -3, 2));
  }
}

TEST(Segments, AKnownConditionCutsNothing) {
  const auto only = [](const char* type) {
    return branch({.outputs = {floats("out")}, .layers = {layer(type, {"x"}, {"out"})}});
  };
  Model model =
      model_of({{floats("x", {2})},
                {floats("y")},
                {{"two", Tensor::from_ints({}, {2})}},
                {layer("Size", {"x"}, {"size"}), layer("Equal", {"size", "two"}, {"condition"}),
                 layer("If", {"condition"}, {"y"}, {{"then_branch", only("Neg")}, {"else_branch", only("Abs")}})}});
  Runner runner(model, usable_devices()[0]);
  EXPECT_FALSE(runner.is_segmented());
  EXPECT_THAT(run(runner, {1, -2}), ElementsAre(-1, 2));
}

TEST(Segments, AForcedBatchAndASinglePlanAreRefused) {
  Model model = model_of(filter({1, 4}));
  const auto& device = usable_devices()[0];
  EXPECT_THAT(error_of([&] { Runner(model, device, {.batch = 2}); }), HasSubstr("depends on the data"));
  EXPECT_THAT(error_of([&] { model.plan_first_segment(device, {.stacked_items = 2}); }),
              HasSubstr("depends on the data"));
}

}  // namespace
}  // namespace anyfer::testing
