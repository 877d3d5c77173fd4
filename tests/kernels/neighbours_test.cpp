// A 1x1 convolution with the step before it or after it. The harness tries each pair both fused and apart.

#include <cmath>

#include "harness.hpp"

namespace anyfer::testing {
namespace {

class NeighbourKernels : public FusingKernelTest {
 protected:
  /// It does not magnify its input's rounding, as the tolerance is for one layer's.
  Value project(const Value& x, int64_t outputs, Residual residual = Residual::none) {
    Conv conv = random_conv(x.shape()[1], outputs, {}, {});
    conv.weights = random(conv.weights.shape(), 1 / std::sqrt(static_cast<float>(x.shape()[1])));
    conv.residual = residual;
    std::vector<Value> inputs{x};
    if (residual != Residual::none) inputs.push_back(image({x.shape()[0], outputs, x.shape()[2], x.shape()[3]}));
    return make_node(conv, inputs);
  }

  Value gate_for(const Shape& shape) { return pointwise(ScalarOp::abs, {input({shape[0], shape[1], 1, 1})}); }

  /// Has the result stored as an inner layer's is.
  Value inner(const Value& x) {
    const int64_t channels = x.shape()[1];
    return make_node(Conv{random({channels, 1, 1, 1}), random({channels}), {}, {}, channels}, {x});
  }
};

TEST_F(NeighbourKernels, ALayerNormAndALinearLayer) {
  const auto layer = [&](int64_t rows, int64_t depth, int64_t outputs, float mean) {
    // Whole numbers are exact in f16, so that a mean far from zero tests the statistics alone.
    const Value x = pointwise(ScalarOp::round, {input({2, rows, depth}, DType::f32, 4)}) + scalar(mean);
    const Value y = make_node(Normalise{2, 1e-5F, random({depth}, 1.5F), random({depth})}, {x});
    return inner(project(transpose(reshape(y, {2, 1, rows, depth}), {0, 3, 1, 2}), outputs,
                         depth == 96 ? Residual::before_activation : Residual::none));
  };
  expect_regions_match_reference({layer(99, 328, 384, 50), layer(17, 16, 40, -3)});
  expect_regions_match_reference({layer(5, 24, 152, 0), layer(9000, 96, 24, 1)});
}

TEST_F(NeighbourKernels, AGateBeforeAConvolution) {
  const auto layer = [&](const Shape& shape, int64_t outputs, Residual residual) {
    return inner(project(image(shape, 8) * gate_for(shape), outputs, residual));
  };
  expect_regions_match_reference({layer({5, 200, 7, 7}, 240, Residual::before_activation)});
  expect_regions_match_reference({layer({1, 16, 3, 3}, 16, Residual::none), layer({9, 72, 4, 4}, 80, Residual::none)});
  expect_regions_match_reference(
      {layer({7, 32, 53, 55}, 24, Residual::none), layer({3, 48, 5, 9}, 184, Residual::none)});
}

TEST_F(NeighbourKernels, ABatchNormAndAReluBeforeAConvolution) {
  const Value normalised = image({3, 104, 9, 7}) * constant(random({104, 1, 1})) + constant(random({104, 1, 1}));
  expect_regions_match_reference({inner(project(activate(normalised, {Activation::Kind::clamp, 0, INFINITY}), 128))});
}

TEST_F(NeighbourKernels, AGateAfterAConvolution) {
  const Shape wide{5, 504, 7, 3}, narrow{40, 24, 23, 21};
  const Value sum = project(image({5, 72, 7, 3}), 504) * gate_for(wide) + image(wide, 8);
  expect_regions_match_reference({inner(activate(sum, {Activation::Kind::clamp, 0, INFINITY}))});
  expect_regions_match_reference({inner(gate_for(narrow) * project(image({40, 16, 23, 21}), 24) * scalar(0.4F))});
}

TEST_F(NeighbourKernels, NoticeAScaledInputBeyondF16) {
  const Value large = image({2, 32, 6, 5}) * constant(Tensor::from_floats({32, 1, 1}, std::vector(32, 3e4F)));
  Conv small = random_conv(32, 16, {}, {});
  small.weights = random(small.weights.shape(), 1e-3F);
  small.activation = {Activation::Kind::clamp, 0, 1};
  expect_overflow(
      {inner(make_node(small, {large + constant(Tensor::from_floats({32, 1, 1}, std::vector(32, 6e4F)))}))});
}

}  // namespace
}  // namespace anyfer::testing
