#include "schedules.hpp"

namespace anyfer::testing {
namespace {

constexpr Quantisation kWide{1.0F / 32, 128}, kOther{1.0F / 16, 3, DType::i8}, kFromZero{1.0F / 64};

class Quantised : public PassTest {
 protected:
  static Value rounded(const Value& x, const Quantisation& to = kWide) { return dequantise(quantise(x, to), to); }

  Value byte_conv(const Value& x, int64_t outputs = 8) {
    Conv op = random_conv(x.shape()[1], outputs, 1, ++seed_);
    for (Tensor* numbers : {&op.weights, &op.bias}) {
      for (float& number : numbers->values<float>()) number = std::rint(number * 64) / 64;
    }
    return make_node(op, {x});
  }

  std::string steps_for(const Value& output) { return steps_of({pixels(output)}); }

  int integer_steps() const {
    return std::ranges::count_if(schedule.steps,
                                 [](const Step& step) { return step.as<Conv>() && step.as<Conv>()->integer; });
  }

 private:
  unsigned seed_ = 100;
};

TEST_F(Quantised, AResidualBlockIsOneStepForEachConvolution) {
  const Value x = rounded(image(8));
  const Value inner = rounded(byte_conv(x), kFromZero);
  const Value y = byte_conv(rounded(rounded(byte_conv(inner), kOther) + x, kFromZero));
  EXPECT_EQ(steps_for(y), "quantise conv conv+residual conv");
  EXPECT_EQ(integer_steps(), 3);
  for (int step = 0; step < 3; ++step) EXPECT_EQ(schedule.steps[step].output.dtype, DType::u8);
  EXPECT_EQ(schedule.steps[2].inputs[1].dtype, DType::u8);
}

TEST_F(Quantised, AProjectionJoinsWhereItsSumsHaveTheSameUnits) {
  const auto block = [&](const Quantisation& other) {
    return byte_conv(rounded(byte_conv(rounded(image(8))) + byte_conv(rounded(image(8), other))));
  };
  EXPECT_EQ(steps_for(block(kWide)), "quantise quantise conv conv");
  EXPECT_EQ(integer_steps(), 2);
  EXPECT_EQ(steps_for(block({0.0271F, 128})), "quantise quantise conv conv+residual conv");
  EXPECT_EQ(steps_for(block({kWide.scale, 100})), "quantise quantise conv conv+residual conv");
}

TEST_F(Quantised, SiluFusesThoughItsGateIsRounded) {
  const Value sums = rounded(byte_conv(rounded(image(8))));
  const Value y = byte_conv(rounded(sums * rounded(pointwise(ScalarOp::sigmoid, {sums}), {1.0F / 256})));
  EXPECT_EQ(steps_for(y), "quantise conv+act conv");
  const Value exact = byte_conv(rounded(image(8))), gate = rounded(pointwise(ScalarOp::sigmoid, {exact}), {1.0F / 256});
  EXPECT_EQ(steps_for(byte_conv(rounded(rounded(exact) * gate))), "quantise conv+act conv");
}

TEST_F(Quantised, BytesPassThroughJoinsAndMaxPools) {
  const Value x = rounded(byte_conv(rounded(image(8)), 16));
  const Window window{3, 1, 1, 1, 1};
  const Value pooled = make_node(Pool{Pool::Kind::max, window, window}, {slice(x, 1, 8, 8)});
  const Value y = byte_conv(rounded(concat({x, pooled, byte_conv(pooled)}, 1)));
  EXPECT_EQ(steps_for(y), "quantise conv pool conv conv");
  EXPECT_EQ(schedule.steps[2].output.dtype, DType::u8);
}

TEST_F(Quantised, AFirstLayerInFloatsIsPooledBeforeItIsRounded) {
  const Value x = rounded(conv(input({1, 3, 6, 5}), 8, 3));
  EXPECT_EQ(steps_for(byte_conv(rounded(make_node(Pool{Pool::Kind::max, {2}, {2}}, {x})))), "conv pool quantise conv");
}

TEST_F(Quantised, AMaxPoolBetweenCastsPoolsTheBytes) {
  const Value bytes = quantise(byte_conv(rounded(image(8))), kOther);
  const Value pooled = cast(make_node(Pool{Pool::Kind::max, {2}, {2}}, {cast(bytes, DType::f32)}), DType::i8);
  const Value y = byte_conv(dequantise(pooled, kOther));
  EXPECT_EQ(steps_for(y), "quantise conv pool conv");
}

TEST_F(Quantised, FloatWeightsAndLayersKeptInF32StayFloats) {
  const Value x = rounded(image(8)), kept = byte_conv(x);
  kept->origin.keeps_f32 = true;
  steps_for(conv(x, 8, 3) * kept);
  EXPECT_EQ(integer_steps(), 0);
}

TEST_F(Quantised, ScalesFoldOnlyBeforeARounding) {
  const Value factors = constant(Tensor::from_floats({1, 4, 1, 1}, {2, -0.3F, 0, 1}));
  const Value x = rounded(image(8));
  EXPECT_EQ(steps_for(byte_conv(x, 4) * factors), "quantise conv");
  EXPECT_EQ(steps_for(rounded(byte_conv(x, 4)) * factors), "quantise conv pointwise");
}

}  // namespace
}  // namespace anyfer::testing
