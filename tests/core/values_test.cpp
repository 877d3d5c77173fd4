// Shapes, tensors and single elements.

#include "core/activation.hpp"
#include "support/tensors.hpp"

namespace anyfer {
namespace {

using testing::error_of;
using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

TEST(Shape, CountsElementsUpToTheLimit) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({4, 0, 5}), 0);
  EXPECT_EQ(element_count({kMaxElements}), kMaxElements);
  EXPECT_EQ(error_of([] { element_count({1, kUnknownDim}); }), "the shape [1, ?] has an unknown or negative dimension");
  EXPECT_EQ(error_of([] { element_count({65536, 32768}); }),
            "the shape [65536, 32768] exceeds the limit of 2147483647 elements");
  EXPECT_NE(error_of([] { element_count({4, int64_t{1} << 62}); }), "no error");
  EXPECT_NE(error_of([] { element_count({0, int64_t{1} << 40}); }), "no error");
}

TEST(Tensor, RemembersASummaryForAllThatIsFoldedAlike) {
  const Tensor weights = Tensor::from_floats({2048}, Floats(2048, 3));
  int reads = 0;
  const auto first_of = [&](const char* question, int factor) {
    const Tensor folded = Tensor::deferred(weights.type(), std::to_string(factor), {weights}, [&](auto sources) {
      ++reads;
      return Tensor::from_floats({2048}, Floats(2048, sources[0].to_floats()[0] * factor));
    });
    return folded.summary(question, [&] { return Tensor::from_floats({}, {folded.to_floats()[0]}); }).to_floats()[0];
  };
  EXPECT_EQ(first_of("first", 2), 6);
  EXPECT_EQ(first_of("first", 2), 6);
  EXPECT_EQ(reads, 1);
  EXPECT_EQ(first_of("first", 5), 15);
  EXPECT_EQ(first_of("another", 2), 6);
  EXPECT_EQ(reads, 3);
}

TEST(Shape, BroadcastsAsNumPyDoes) {
  EXPECT_EQ(broadcast_shapes({8, 1, 6, 1}, {7, 1, 5}), (Shape{8, 7, 6, 5}));
  EXPECT_EQ(broadcast_shapes({}, {2}), Shape{2});
  EXPECT_EQ(broadcast_shapes({1, 0}, {3, 1}), (Shape{3, 0}));
  EXPECT_EQ(error_of([] { broadcast_shapes({2, 3}, {2}); }), "the shapes [2, 3] and [2] do not broadcast");
}

TEST(Shape, CountsNegativeAxesFromTheEnd) {
  EXPECT_EQ(normalise_axis(-1, 3), 2);
  EXPECT_EQ(normalise_axis(-3, 3), 0);
  EXPECT_EQ(error_of([] { normalise_axis(3, 3); }), "axis 3 is outside a tensor of rank 3");
  EXPECT_EQ(error_of([] { normalise_axis(-1, 0); }), "axis -1 is outside a tensor of rank 0");
}

TEST(Tensor, StartsAlignedAndZero) {
  const Tensor tensor({DType::i16, {3}});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes().data()) % 64, 0);
  EXPECT_EQ(tensor.to_ints(), (Ints{0, 0, 0}));
}

TEST(Tensor, RefusesDataOfAnotherSize) {
  EXPECT_EQ(error_of([] { Tensor::from_floats({3}, {1, 2}); }), "f32[3] needs 12 bytes, but has 8");
  EXPECT_EQ(error_of([] { Tensor({DType::u8, {3}}).reshaped({2, 2}); }), "u8[3] cannot be reshaped to [2, 2]");
}

TEST(Tensor, BooleansHoldZeroOrOne) {
  const std::byte bytes[] = {std::byte{0}, std::byte{255}};
  EXPECT_EQ(Tensor::from_bytes({DType::boolean, {2}}, bytes).to_ints(), (Ints{0, 1}));
  EXPECT_EQ(Tensor::from_floats({2}, {0, 0.25F}).converted(DType::boolean).to_ints(), (Ints{0, 1}));
}

TEST(Tensor, ConvertsEveryFloat) {
  EXPECT_EQ(Tensor::from_floats({5}, {-1.9F, 2.9F, NAN, 1e30F, -INFINITY}).to_ints(),
            (Ints{-1, 2, 0, INT64_MAX, INT64_MIN}));
  EXPECT_EQ(Tensor::from_floats({4}, {2049, 2051, 7e4F, 0x1p-24F}).converted(DType::f16).to_floats(),
            (Floats{2048, 2052, INFINITY, 0x1p-24F}));
}

TEST(Scalar, IntegerOperationsAreDefinedEverywhere) {
  using enum ScalarOp;
  EXPECT_EQ(evaluate_int(div, -7, 2), -3);
  EXPECT_EQ(evaluate_int(remainder, -7, 2), -1);
  EXPECT_EQ(evaluate_int(div, 7, 0), 0);
  EXPECT_EQ(evaluate_int(div, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(evaluate_int(remainder, INT64_MIN, -1), 0);
  EXPECT_EQ(evaluate_int(add, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(evaluate_int(shift_left, 1, 64), 0);
  EXPECT_EQ(evaluate_int(pow, 3, 5), 243);
  EXPECT_EQ(evaluate_int(pow, 2, -1), 0);
  EXPECT_EQ(evaluate_int(pow, -1, -3), -1);
}

TEST(Scalar, IntegersWrapToTheirType) {
  EXPECT_EQ(wrap_to(DType::i8, 200), -56);
  EXPECT_EQ(wrap_to(DType::u16, -1), 65535);
  EXPECT_EQ(wrap_to(DType::boolean, 256), 1);
  EXPECT_EQ(evaluate({ScalarOp::mul, DType::u8, DType::u8}, {.i = 20}, {.i = 13}, {}).i, 4);
}

TEST(Scalar, FloatOperationsAtTheirEdges) {
  using enum ScalarOp;
  EXPECT_EQ(evaluate_float(round, 2.5F, 0), 2);
  EXPECT_EQ(evaluate_float(sigmoid, -200, 0), 0);
  EXPECT_EQ(evaluate_float(silu, 200, 0), 200);
  EXPECT_FLOAT_EQ(evaluate_float(gelu, 1, 0), 0.8413447F);
  EXPECT_FLOAT_EQ(evaluate_float(hard_swish, -1.5F, 0), -0.375F);
  for (ScalarOp op : {min, max}) {
    EXPECT_TRUE(std::isnan(evaluate_float(op, NAN, 1)));
    EXPECT_TRUE(std::isnan(evaluate_float(op, 1, NAN)));
  }
}

TEST(Activation, UsesItsParameters) {
  const Activation clamp{Activation::Kind::clamp, -1, 6}, leaky{Activation::Kind::leaky_relu, 0.25F};
  EXPECT_EQ((Floats{clamp(-2), clamp(3), clamp(7), leaky(-8), leaky(8)}), (Floats{-1, 3, 6, -2, 8}));
}

}  // namespace
}  // namespace anyfer
