#include "passes/storage_types.hpp"
#include "schedules.hpp"

namespace anyfer::testing {
namespace {

using Layout = PassTest;

TEST_F(Layout, ThePartsOfAConcatAreComputedInPlace) {
  const Value x = image(8);
  ASSERT_EQ(steps_of({pixels(conv(concat({conv(x, 8), conv(x, 16, 3)}, 1), 8))}), "conv conv conv");
  EXPECT_EQ(schedule.arena_bytes, round_up(6 * 5 * 24 * sizeof(float), 256));
}

TEST_F(Layout, ASplitIsAView) {
  const Value whole = conv(image(8), 16), first = slice(whole, 1, 0, 8), second = slice(whole, 1, 8, 8);
  const Value block = concat({first, second, conv(second, 8, 3) + second}, 1);
  EXPECT_EQ(steps_of({pixels(conv(block, 8))}), "conv conv+residual conv");
}

TEST_F(Layout, ConcatsNest) {
  const Value x = image(8);
  EXPECT_EQ(steps_of({pixels(concat({conv(x, 8), concat({conv(x, 8), conv(x, 8)}, 1)}, 1))}), "conv conv conv");
  EXPECT_EQ(schedule.arena_bytes, 0);
}

TEST_F(Layout, AValueInTwoPlacesIsCopiedToTheSecond) {
  const Value x = pointwise(ScalarOp::neg, {input({2, 3})});
  EXPECT_EQ(steps_of({concat({x, x}, 1)}), "pointwise copy");
  EXPECT_EQ(steps_of({x, x}), "pointwise copy");
}

TEST_F(Layout, ReadersShareOneChannelsLastCopy) {
  const Value x = input({1, 8, 4, 4});
  EXPECT_EQ(steps_of({pixels(conv(x, 8)), pixels(conv(x, 8, 3))}), "copy conv conv");
}

TEST_F(Layout, AFirstLayerReadsPlanes) { EXPECT_EQ(steps_of({pixels(conv(input({1, 3, 4, 4}), 8, 3))}), "conv"); }

TEST_F(Layout, AProducerWritesTheOrderThatItsReaderNeeds) {
  EXPECT_EQ(steps_of({pixels(conv(softmax(input({1, 8, 4, 4}), 2), 8))}), "softmax conv");
  EXPECT_EQ(steps_of({softmax(conv(image(8), 8), 1)}), "conv softmax");
  EXPECT_EQ(steps_of({conv(image(8), 8)}), "conv copy");
}

TEST_F(Layout, UpsamplingIntoAConcatIsOneCopy) {
  const Value small = conv(image(8), 8);
  const Value large = reshape(broadcast(reshape(small, {1, 8, 6, 1, 5, 1}), {1, 8, 6, 2, 5, 2}), {1, 8, 12, 10});
  EXPECT_EQ(steps_of({pixels(concat({large, conv(input({1, 3, 12, 10}), 8)}, 1))}), "conv copy conv");
}

TEST_F(Layout, HalfPrecisionEndsAtTheLastProduct) {
  const Value inner = conv(input({1, 3, 4, 4}), 8, 3);
  ASSERT_EQ(steps_of({softmax(conv(inner, 8), 1) * scalar(640)}, Precision::f16), "conv conv softmax pointwise");
  std::string types;
  for (const Step& step : schedule.steps) types += name_of(step.output.dtype) + std::string(" ");
  EXPECT_EQ(types, "f16 f16 f32 f32 ");
}

TEST_F(Layout, SumsOfSquaresAndScalarsStayWide) {
  const Value x = conv(input({1, 3, 4, 4}), 8, 3);
  const Value scaled = x / reduce(Reduce::Kind::mean, x * x, 1) * pointwise(ScalarOp::exp, {input({})});
  ASSERT_EQ(steps_of({pixels(conv(scaled, 8))}, Precision::f16), "conv pointwise reduce pointwise pointwise conv");
  std::string types;
  for (const Step& step : schedule.steps) types += name_of(step.output.dtype) + std::string(" ");
  EXPECT_EQ(types, "f16 f32 f32 f32 f16 f32 ");
}

TEST_F(Layout, SumsThatBecomeIntegersStayWide) {
  const Value sums = conv(input({1, 3, 4, 4}), 8, 3), scaled = cast(cast(sums, DType::i32), DType::f32) * scalar(0.01F);
  const Graph whole{{}, {{"y", conv(scaled, 8)}}};
  const auto types = choose_storage_types(whole, sorted_values(whole), Precision::f16);
  EXPECT_EQ(types.at(sums.node()), DType::f32);
  EXPECT_EQ(types.at(scaled.node()), DType::f16);
}

TEST_F(Layout, ConstantsBeyondHalfStayWide) {
  const Value anchors = constant(Tensor::from_floats({1, 1, 1, 2}, {1, 3e38F}));
  const Value boxes = conv(input({1, 3, 1, 2}), 1) + anchors;
  ASSERT_EQ(steps_of({pixels(conv(softmax(boxes, 3), 8))}, Precision::f16), "conv pointwise softmax conv");
  EXPECT_EQ(schedule.steps[1].output.dtype, DType::f32);
}

}  // namespace
}  // namespace anyfer::testing
