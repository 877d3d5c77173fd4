// Every kernel that rounds to f16 must notice a number that does not fit. The harness checks the reverse in each case.

#include "harness.hpp"

namespace anyfer::testing {
namespace {

class OverflowingKernels : public KernelTest {
 protected:
  /// Ones, but for a single element, which is the last.
  Value with_spike(const Shape& shape, float spike) {
    std::vector<float> values(element_count(shape), 1);
    values.back() = spike;
    return input(Tensor::from_floats(shape, values));
  }

  /// The same as an inner layer's image, in which 60,000 still fits.
  Value spiked_image(int64_t channels) {
    return transpose(pointwise(ScalarOp::abs, {with_spike({1, 9, 11, channels}, 6e4F)}), {0, 3, 1, 2});
  }

  static Conv filled_conv(int64_t inputs, int64_t outputs, int64_t size, float weight, int64_t groups = 1) {
    const Shape filters{outputs, inputs / groups, size, size};
    return {Tensor::from_floats(filters, std::vector(element_count(filters), weight)), Tensor({DType::f32, {outputs}}),
            padded(size), padded(size), groups};
  }

  /// Has `x` stored as f16, by a product that cannot itself overflow and that gives NaN for an infinity.
  Value feeding_a_product(const Value& x) {
    return make_node(MatMul{}, {reshape(x, {1, x.type().count()}), input(Tensor({DType::f32, {x.type().count(), 1}}))});
  }
};

TEST_F(OverflowingKernels, Convolutions) {
  for (const auto& [channels, size, groups] : {std::array{32, 3, 1}, {32, 1, 1}, {19, 3, 1}, {16, 3, 16}, {5, 3, 5}}) {
    SCOPED_TRACE(channels);
    const Conv conv = filled_conv(channels, channels, size, -2, groups);
    expect_overflow({pointwise(ScalarOp::neg, {make_node(conv, {spiked_image(channels)})})});
  }
}

TEST_F(OverflowingKernels, AResidual) {
  Conv conv = filled_conv(16, 16, 1, 0.5F);
  conv.activation = {Activation::Kind::silu};
  conv.residual = Residual::after_activation;
  expect_overflow({pointwise(ScalarOp::neg, {make_node(conv, {spiked_image(16), spiked_image(16)})})});
}

TEST_F(OverflowingKernels, TheMiddleOfAChain) {
  Conv hiding = filled_conv(16, 16, 1, 1);
  hiding.activation = {Activation::Kind::sigmoid};
  for (const int size : {3, 1}) {
    expect_overflow(
        {pointwise(ScalarOp::neg, {make_node(hiding, {make_node(filled_conv(16, 16, size, 2), {spiked_image(16)})})})});
  }
}

TEST_F(OverflowingKernels, AStemWithItsPool) {
  for (const auto& [spike, weight] : {std::pair{6e4F, 2.0F}, {7e4F, -2.0F}}) {
    Conv first = filled_conv(3, 16, 7, weight);
    first.y.stride = first.x.stride = 2;
    const Value sums = make_node(first, {with_spike({1, 3, 12, 12}, spike)});
    expect_overflow({feeding_a_product(
        transpose(make_node(Pool{Pool::Kind::max, padded(3, 2), padded(3, 2)}, {sums}), {0, 2, 3, 1}))});
  }
}

TEST_F(OverflowingKernels, TheMiddleOfABottleneck) {
  Conv first = filled_conv(32, 32, 3, 2), second = filled_conv(32, 32, 3, -1);
  first.activation = second.activation = {Activation::Kind::silu};
  expect_overflow({pointwise(ScalarOp::neg, {make_node(second, {make_node(first, {spiked_image(32)})})})});
}

TEST_F(OverflowingKernels, AFirstLayer) {
  expect_overflow({pointwise(ScalarOp::neg, {make_node(filled_conv(3, 16, 3, 2), {with_spike({1, 3, 8, 12}, 6e4F)})})});
  expect_overflow({pointwise(ScalarOp::neg, {make_node(filled_conv(3, 16, 3, 1), {with_spike({1, 3, 8, 11}, 1e5F)})})});
}

TEST_F(OverflowingKernels, AnInputThatDoesNotFit) {
  expect_overflow({make_node(filled_conv(16, 16, 1, 0), {with_spike({1, 16, 8, 12}, -7e4F)})});
}

TEST_F(OverflowingKernels, ElementwiseProgramsAndLanes) {
  expect_overflow({feeding_a_product(pointwise(ScalarOp::exp, {with_spike({4, 16}, 12)}))});
  expect_overflow({feeding_a_product(reduce(Reduce::Kind::sum, with_spike({3, 32}, 65510), 1))});
  expect_overflow({feeding_a_product(with_spike({4, 16}, 300) * with_spike({4, 16}, 300))});
  const Normalise stretching{1, 0, Tensor::from_floats({32}, std::vector(32, 2e4F)), Tensor({DType::f32, {32}})};
  expect_overflow({feeding_a_product(make_node(stretching, {pointwise(ScalarOp::abs, {with_spike({3, 32}, 100)})}))});
}

TEST_F(OverflowingKernels, MatrixProducts) {
  expect_overflow(
      {pointwise(ScalarOp::neg, {make_node(MatMul{}, {with_spike({5, 8}, 300), with_spike({8, 7}, 300)})})});
}

TEST_F(OverflowingKernels, AnInfinityThatIsOnlyPassedOnIsNoOverflow) {
  const Value hidden = pointwise(ScalarOp::log, {with_spike({2, 16}, 0)});
  expect_matches_reference({make_node(MatMul{}, {softmax(hidden, 1), input({16, 3})})});
}

}  // namespace
}  // namespace anyfer::testing
