// The small steps between convolutions, on operands in the precision's storage type.

#include "harness.hpp"

namespace anyfer::testing {
namespace {

class InnerLayers : public KernelTest {
 protected:
  Value convolved(const Value& x) { return make_node(random_conv(x.shape()[1], 8, {}, {}), {x}); }
};

TEST_F(InnerLayers, MeansOverPixels) {
  for (const Shape& shape : {Shape{3, 72, 7, 7}, {1, 8, 45, 50}, {2, 520, 1, 3}}) {
    const Value pixels = reshape(image(shape, 8), {shape[0], shape[1], shape[2] * shape[3], 1});
    expect_matches_reference({convolved(reduce(Reduce::Kind::mean, pixels, 2)), reduce(Reduce::Kind::norm, pixels, 2),
                              reduce(Reduce::Kind::sum, pixels, 2) * scalar(0.1F)});
  }
}

TEST_F(InnerLayers, GroupNormalisations) {
  for (const auto& [shape, groups] : {std::pair{Shape{2, 24, 16, 25}, 1},
                                      {{2, 24, 16, 25}, 24},
                                      {{1, 24, 5, 3}, 24},
                                      {{3, 24, 7, 9}, 6},
                                      {{2, 32, 12, 23}, 2}}) {
    // The offset catches a variance taken as E[x^2] - E[x]^2. Whole numbers so large are still exact in f16.
    const Value steps = pointwise(ScalarOp::round, {input({shape[0], shape[2], shape[3], shape[1]}, DType::f32, 4)});
    const Value x = transpose(steps + scalar(100), {0, 3, 1, 2});
    const int64_t length = x.type().count() / shape[0] / groups;
    const Normalise plain{2, 1e-5F, Tensor::from_floats({length}, std::vector<float>(length, 1)),
                          Tensor({DType::f32, {length}})};
    const Value normalised = reshape(make_node(plain, {reshape(x, {shape[0], groups, length})}), shape);
    const Value scaled = normalised * constant(random({shape[1], 1, 1})) + constant(random({shape[1], 1, 1}));
    expect_matches_reference(
        {convolved(activate(scaled, {groups == 6 ? Activation::Kind::leaky_relu : Activation::Kind::silu, 0.1F}))});
  }
}

TEST_F(InnerLayers, LayerNormalisations) {
  using enum Activation::Kind;
  for (const auto& [length, kind] : {std::pair{8, none}, {96, silu}, {256, gelu}, {384, none}, {776, clamp}}) {
    const Value rows = transpose(image({2, length, 5, 7}, 8), {0, 3, 2, 1});
    const Value normalised = make_node(Normalise{3, 1e-5F, random({length}), random({length})}, {slice(rows, 2, 1, 3)});
    expect_matches_reference({convolved(transpose(activate(normalised, {kind, 0, 1}), {0, 3, 1, 2}))});
  }
}

TEST_F(InnerLayers, ProgramsOnManyPixels) {
  using enum ScalarOp;
  const Value x = image({2, 16, 13, 11}, 8), y = image({2, 16, 13, 11}), dense = image({1, 8, 17, 9});
  const Value gate = input({2, 1, 13, 11}), scales = constant(random({16, 1, 1}));
  const Value product = y * gate;
  expect_matches_reference({convolved((y - x) * scales + x), convolved(pointwise(gelu, {x * image({2, 16, 1, 1})})),
                            convolved(x * scales + (y * y + y * scales * x)), convolved(product * product),
                            convolved(pointwise(hard_swish, {pointwise(min, {dense * scalar(4), scalar(3)})})),
                            convolved(pointwise(sigmoid, {x + scales}) / scalar(3)),
                            convolved(scalar(1) - x * transpose(input({1, 13, 11, 16}), {0, 3, 1, 2}))});
}

TEST_F(InnerLayers, DifferencesWithATransposedOperand) {
  for (const auto& [rows, columns] : {std::pair{20, 24}, {19, 13}}) {
    const Value x = input({2, rows, columns}, DType::f16), y = transpose(input({2, columns, rows}), {0, 2, 1});
    expect_matches_reference({x - y, y - x});
  }
}

TEST_F(InnerLayers, ALinearLayerOverAFewHeads) {
  const Value scores = transpose(pointwise(ScalarOp::neg, {input({2, 4, 20, 28})}), {0, 2, 3, 1});
  expect_matches_reference({pointwise(ScalarOp::neg, {matmul(scores, constant(random({4, 4})))})});
}

TEST_F(InnerLayers, RolledWindows) {
  const auto rolled = [](const Value& x, int axis) {
    return concat({slice(x, axis, 1, 3), slice(x, axis, 0, 1)}, axis);
  };
  const Value tokens = transpose(image({2, 24, 4, 4}, 8), {0, 2, 3, 1});
  const Value windows = transpose(reshape(rolled(rolled(tokens, 1), 2), {2, 2, 2, 2, 2, 24}), {0, 1, 3, 2, 4, 5});
  expect_matches_reference({matmul(reshape(windows, {8, 4, 24}), constant(random({24, 8}, 0.3F)))});
}

TEST_F(InnerLayers, LanesTooLongForRegisters) {
  constexpr int64_t kLength = 8 * 2100;
  const Value lanes = pointwise(ScalarOp::neg, {input({2, kLength})});
  const Value normalised = make_node(Normalise{1, 1e-5F, random({kLength}), random({kLength})}, {lanes});
  expect_matches_reference({convolved(transpose(reshape(normalised, {2, 1, 2100, 8}), {0, 3, 1, 2}))});
}

TEST_F(InnerLayers, MeanPools) {
  const Value x = image({2, 24, 9, 11}, 8);
  const auto pooled = [&](Window y, Window across) {
    return convolved(make_node(Pool{Pool::Kind::mean, y, across}, {x}));
  };
  expect_matches_reference({pooled({2, 2, 1, 0, 1}, {2, 2}), pooled(padded(3), padded(3, 2)), pooled({4, 3}, padded(5)),
                            pooled(padded(3), padded(3)), pooled(padded(3, 2), {3, 2, 1, 0, 2})});
}

TEST_F(InnerLayers, GatesAndNormalisations) {
  const Value x = image({2, 24, 5, 3}, 8), gate = image({2, 24, 1, 1}), mask = input({2, 1, 5, 3});
  const Value normalised = x * constant(random({24, 1, 1})) + constant(random({24, 1, 1}));
  expect_matches_reference({convolved(x * pointwise(ScalarOp::sigmoid, {gate})), convolved(x * gate),
                            convolved(gate + x), convolved(scalar(1) - x / (mask + scalar(3))),
                            convolved(activate(normalised, {Activation::Kind::clamp, 0, 0.5F}))});
}

TEST_F(InnerLayers, ProgramsThatComeBackToEarlierResults) {
  using enum ScalarOp;
  const Value x = input({5, 24}), y = input({5, 24}), row = input({24});
  const Value root = pointwise(sqrt, {pointwise(abs, {x - y})});
  expect_matches_reference(
      {pointwise(max, {pointwise(tanh, {root}), pointwise(exp, {row}) / (root + scalar(1))}) - root * x,
       pointwise(gelu, {x}) + pointwise(silu, {y}) * pointwise(hard_swish, {pointwise(neg, {row}) * scalar(4)})});
}

TEST_F(InnerLayers, BoxesFromDistances) {
  for (const int64_t cells : {136, 37}) {
    const Value distances = input({2, 4, cells}), anchors = constant(random({1, 2, cells}));
    const Value first = anchors - slice(distances, 1, 0, 2), last = anchors + slice(distances, 1, 2, 2);
    expect_matches_reference({concat({(first + last) / scalar(2), last - first}, 1) * constant(random({cells}))});
  }
}

TEST_F(InnerLayers, AClassifierAndItsNormalisation) {
  const Value rows = pointwise(ScalarOp::neg, {input({3, 7, 520})});
  const Value normalised = make_node(Normalise{2, 1e-5F, random({520}), random({520})}, {rows});
  expect_matches_reference({matmul(normalised, constant(random({520, 43}, 0.05F)))});
}

}  // namespace
}  // namespace anyfer::testing
