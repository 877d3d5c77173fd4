#include "schedules.hpp"

namespace anyfer::testing {
namespace {

class Normalisations : public PassTest {
 protected:
  Value group_normalised(const Value& x, int64_t groups) {
    const int64_t length = x.type().count() / groups, channels = x.shape()[1];
    const Normalise plain{2, 1e-5F, Tensor::from_floats({length}, std::vector<float>(length, 1)),
                          Tensor({DType::f32, {length}})};
    const Value normalised = reshape(make_node(plain, {reshape(x, {1, groups, length})}), x.shape());
    return normalised * numbers({channels, 1, 1}) + numbers({channels, 1, 1});
  }
};

TEST_F(Normalisations, GroupsOfChannelsStayChannelsLast) {
  for (const int64_t groups : {1, 2, 4, 16}) {
    const Value normalised = pointwise(ScalarOp::silu, {group_normalised(conv(image(8), 16), groups)});
    EXPECT_EQ(steps_of({pixels(conv(normalised, 8))}),
              groups == 16 ? "conv moments pointwise conv" : "conv moments moments pointwise conv");
  }
}

TEST_F(Normalisations, ALargeImageIsTakenInPieces) {
  const Value x = conv(transpose(input({1, 20, 27, 8}), {0, 3, 1, 2}), 8);
  ASSERT_EQ(steps_of({pixels(group_normalised(x, 8))}), "conv moments moments pointwise");
  EXPECT_EQ(schedule.steps[1].inputs[0].shape(), (Shape{1, 8, 4, 135}));
}

TEST_F(Normalisations, GlobalResponseNormalisationStoresNoSquares) {
  const Value x = conv(image(8), 16);
  const Value norms =
      pointwise(ScalarOp::sqrt, {reshape(reduce(Reduce::Kind::sum, reshape(x * x, {1, 16, 30}), 2), {1, 16, 1, 1})});
  const Value shares = norms / (reduce(Reduce::Kind::mean, norms, 1) + scalar(1e-6F));
  EXPECT_EQ(steps_of({pixels(x * shares * numbers({16, 1, 1}) + x)}), "conv reduce reduce pointwise pointwise");
}

TEST_F(Normalisations, ALayerNormalisationTakesItsActivationButNoScaleAfterThat) {
  const Normalise op{3, 1e-5F, *numbers({8}).constant(), *numbers({8}).constant()};
  const Value normalised = transpose(make_node(op, {pixels(image(8))}), {0, 3, 1, 2});
  EXPECT_EQ(steps_of({pixels(pointwise(ScalarOp::silu, {normalised}))}), "normalise");
  EXPECT_EQ(steps_of({pointwise(ScalarOp::gelu, {make_node(op, {pixels(image(8))})}) * numbers({8})}),
            "normalise pointwise");
}

TEST_F(Normalisations, ABatchNormalisationMovesIntoJoinedConvolutions) {
  const Value x = image(8), joined = concat({conv(x, 8, 3), conv(x, 16)}, 1);
  const Value normalised = joined * numbers({24, 1, 1}) + numbers({24, 1, 1});
  EXPECT_EQ(steps_of({pixels(activate(normalised, {Activation::Kind::clamp, 0, 6}))}), "conv+act conv+act");
}

TEST_F(Normalisations, ABatchNormalisationMovesIntoADepthwiseConvolutionAndItsShortcut) {
  const Value x = image(8);
  Conv depthwise = random_conv(1, 8, 3, 1);
  depthwise.groups = 8;
  EXPECT_EQ(steps_of({pixels((make_node(depthwise, {x}) + x) * numbers({8, 1, 1}))}), "conv");
}

TEST_F(Normalisations, AScaleAfterAnActivationMovesIntoTheNextConvolution) {
  const Value activated = pointwise(ScalarOp::gelu, {conv(image(8), 8)});
  EXPECT_EQ(steps_of({pixels(conv(activated * scalar(1.7F), 8, 3))}), "conv+act conv");
}

TEST_F(Normalisations, ASumOrMaximumOfTwoWeightedSlicesIsOneProgram) {
  for (const Reduce::Kind kind : {Reduce::Kind::sum, Reduce::Kind::max})
    EXPECT_EQ(steps_of({reduce(kind, input({1, 2, 16, 1024}) * input({1, 2, 16, 1}), 1)}), "pointwise");
}

}  // namespace
}  // namespace anyfer::testing
