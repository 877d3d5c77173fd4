#include "harness.hpp"

namespace anyfer::testing {
namespace {

using Kernels = KernelTest;

TEST_F(Kernels, Pooling) {
  for (Pool::Kind kind : {Pool::Kind::max, Pool::Kind::mean}) {
    for (int64_t channels : {32, 13}) {
      const Value x = image({2, channels, 11, 14}, 8);
      const Value inner = make_node(Pool{kind, padded(5), padded(5)}, {x});
      expect_matches_reference({make_node(random_conv(channels, 8, {}, {}), {inner}),
                                make_node(Pool{kind, padded(3, 2), {2, 2, 1, 0, 1}}, {x}),
                                make_node(Pool{kind, padded(3, 1, 2), {14}}, {x})});
    }
  }
}

TEST_F(Kernels, RepeatedMaxPooling) {
  std::vector<Value> levels{image({2, 16, 20, 13})};
  for (int i = 0; i < 3; ++i) levels.push_back(make_node(Pool{Pool::Kind::max, padded(5), padded(5)}, {levels.back()}));
  expect_matches_reference({make_node(random_conv(64, 8, {}, {}), {concat(levels, 1)})});
}

TEST_F(Kernels, MatrixProducts) {
  const auto inner = [&](Shape shape) { return pointwise(ScalarOp::neg, {input(std::move(shape), DType::f32, 0.5F)}); };
  expect_matches_reference({matmul(input({7, 19}), input({19, 33}))});
  expect_matches_reference({matmul(inner({2, 3, 70, 32}), transpose(inner({2, 3, 67, 32}), {0, 1, 3, 2}))});
  expect_matches_reference({matmul(transpose(inner({3, 1, 45, 18}), {0, 1, 3, 2}), inner({2, 45, 40}))});
  expect_matches_reference({matmul(constant(random({5, 9})), inner({4, 9, 1}))});
  expect_matches_reference({matmul(transpose(inner({2, 150, 12}), {0, 2, 1}), inner({2, 150, 17}) * scalar(0.2F))});
}

TEST_F(Kernels, LinearLayersAndAttention) {
  const auto linear = [&](const Value& x) {
    return matmul(x, constant(random({48, 48}, 0.2F))) + constant(random({48}));
  };
  const auto heads = [&](const Value& x) { return transpose(reshape(linear(x), {2, 25, 3, 16}), {0, 2, 1, 3}); };
  const Value x = input({2, 25, 48});
  const Value scores = matmul(heads(x) * scalar(0.25F), transpose(heads(x), {0, 1, 3, 2}));
  const Value mixed = reshape(transpose(matmul(softmax(scores, -1), heads(x)), {0, 2, 1, 3}), {2, 25, 48});
  expect_matches_reference({linear(mixed) + x});
}

TEST_F(Kernels, Reductions) {
  using enum Reduce::Kind;
  const Value x = input({3, 300, 5}), ties = cast(input({4, 70, 3}, DType::i8), DType::f32);
  std::vector<Value> outputs{reduce(product, x, 2)};
  for (int axis = 0; axis < 3; ++axis) {
    for (Reduce::Kind kind : {sum, mean, max, min, norm}) outputs.push_back(reduce(kind, x, axis));
    outputs.push_back(make_node(Moments{axis}, {x}));
    outputs.push_back(make_node(Moments{axis, 0.1F}, {x}));
    for (Reduce::Kind kind : {argmax, argmin}) outputs.push_back(reduce(kind, ties, axis));
  }
  expect_matches_reference(outputs);
}

TEST_F(Kernels, SoftmaxOnEveryAxis) {
  const Value x = input({3, 16, 625}, DType::f32, 200);
  expect_matches_reference({softmax(x, 0), softmax(x, 1), softmax(x, 2), softmax(input({1, 5000}), 1)});
}

TEST_F(Kernels, SoftmaxOfMaskedScores) {
  expect_matches_reference({softmax(input(Tensor::from_floats({2, 3}, {-INFINITY, 1, 2, 0, -INFINITY, -1e30F})), 1)});
}

TEST_F(Kernels, Expectation) {
  const Value logits = reshape(make_node(random_conv(8, 64, {}, {}), {image({2, 8, 5, 9})}), {2, 4, 16, 45});
  expect_matches_reference({make_node(Expectation{2, random({16})}, {logits}),
                            make_node(Expectation{1, random({7})}, {input({3, 7, 41}, DType::f32, 100)})});
}

TEST_F(Kernels, Normalisation) {
  const Value x = input({5, 67, 256}) + scalar(20);  // The offset catches a variance taken as E[x^2] - E[x]^2.
  expect_matches_reference({make_node(Normalise{2, 1e-5F, random({256}), random({256})}, {x}),
                            make_node(Normalise{1, 1e-3F, random({67}), random({67})}, {x})});
}

TEST_F(Kernels, Gathering) {
  for (DType dtype : {DType::f32, DType::u8, DType::i64}) {
    const Value data = input({3, 7, 5}, dtype);
    expect_matches_reference({make_node(Gather{1}, {data, input({1, 11, 1}, DType::i64)}),
                              make_node(Gather{0}, {transpose(data, {2, 1, 0}), input({4, 7, 3}, DType::i64)})});
    expect_matches_reference({make_node(Gather{0}, {input({9, 1500}, dtype), input({13, 1}, DType::i64)})});
  }
}

}  // namespace
}  // namespace anyfer::testing
