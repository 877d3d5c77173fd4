#include <algorithm>

#include "harness.hpp"

namespace anyfer::testing {
namespace {

class AttentionKernels : public KernelTest {
 protected:
  /// A tensor in the precision's storage type, as inner layers meet it.
  Value inner(Shape shape, float scale = 1) {
    return pointwise(ScalarOp::neg, {input(std::move(shape), DType::f16, scale)});
  }

  /// [1, heads, tokens, width], laid out as a projection leaves it.
  Value heads(int64_t count, int64_t tokens, int64_t width, float scale = 1) {
    return transpose(inner({1, tokens, count, width}, scale), {0, 2, 1, 3});
  }

  /// The result, also stored as an inner layer's is.
  static Value attention(float scale, std::vector<Value> inputs) {
    return pointwise(ScalarOp::neg, {make_node(Attention{scale}, std::move(inputs))});
  }
};

TEST_F(AttentionKernels, HeadsOfEveryWidth) {
  for (const auto& [depth, width] : {std::pair{16, 16},
                                     {32, 32},
                                     {32, 64},
                                     {64, 64},
                                     {48, 24},
                                     {80, 80},
                                     {96, 96},
                                     {128, 128},
                                     {136, 72},
                                     {36, 10},
                                     {5, 3}}) {
    expect_matches_reference({attention(0.5F, {heads(2, 37, depth), heads(2, 75, depth), heads(2, 75, width)})});
  }
}

TEST_F(AttentionKernels, CountsThatFillNoTile) {
  for (const auto& [queries, keys] : {std::pair{1, 1}, {197, 197}, {3, 400}, {130, 17}, {16, 64}, {5, 2200}}) {
    expect_matches_reference({attention(1, {heads(2, queries, 64), heads(2, keys, 64), heads(2, keys, 64)})});
  }
}

TEST_F(AttentionKernels, ManyQueriesOnKeysThatTheHeadsShare) {
  if (std::ranges::none_of(devices(), [](const auto& device) { return device->info().id.starts_with("cuda"); }))
    GTEST_SKIP() << "only CUDA's warpgroups share a ring of keys";
  expect_matches_reference({attention(0.5F, {heads(2, 200, 32), heads(1, 700, 32), heads(1, 700, 32)})});
}

TEST_F(AttentionKernels, ScoresFarApart) {
  expect_matches_reference({attention(1, {heads(1, 40, 32, 4), heads(1, 300, 32, 4), heads(1, 300, 32)})});
}

TEST_F(AttentionKernels, AnyStridesAndTypes) {
  const Value turned = transpose(inner({2, 1, 32, 45}), {0, 1, 3, 2}),
              backwards = slice(inner({45, 40}), 0, 44, 45, -1);
  expect_matches_reference({attention(0.7F, {constant(random({3, 21, 32})), turned, backwards})});
  const Value result =
      make_node(Attention{1}, {input({19, 8}), inner({4, 33, 8}), slice(inner({33, 26}), 1, 1, 12, 2)});
  expect_matches_reference({transpose(result, {0, 2, 1})});
}

TEST_F(AttentionKernels, Biases) {
  for (const Shape& shape : {Shape{3, 49, 49}, {2, 1, 1, 49}, {49, 1}}) {
    for (const bool is_constant : {true, false}) {
      const Value bias = is_constant ? constant(random(shape, 3)) : inner(shape, 3);
      expect_matches_reference({attention(0.3F, {heads(3, 49, 32), heads(3, 49, 32), heads(3, 49, 32), bias})});
    }
  }
}

TEST_F(AttentionKernels, MasksThatHideWholeStretchesOfKeys) {
  constexpr int64_t kQueries = 20, kKeys = 200;
  for (const float hidden : {-INFINITY, std::numeric_limits<float>::lowest(), -1e9F}) {
    std::vector<float> mask(kQueries * kKeys, hidden);
    for (int64_t query = 0; query < kQueries; ++query) std::fill_n(&mask[query * kKeys + query * 10], 7, 0.0F);
    expect_matches_reference({attention(1, {heads(1, kQueries, 32), heads(1, kKeys, 32), heads(1, kKeys, 32),
                                            constant(Tensor::from_floats({kQueries, kKeys}, mask))})});
  }
}

TEST_F(AttentionKernels, ProductsInEveryOrderOfAxes) {
  const auto matrix = [&](int64_t rows, int64_t columns, bool is_turned) {
    return is_turned ? transpose(inner({2, columns, rows}, 0.5F), {0, 2, 1}) : inner({2, rows, columns}, 0.5F);
  };
  for (int order = 0; order < 4; ++order) {
    const Value product = matmul(matrix(72, 264, order % 2 == 1), matrix(264, 88, order / 2 == 1));
    expect_matches_reference({order == 1 ? transpose(product, {0, 2, 1}) : product});
    const Value inner_product = matmul(matrix(72, 12, order % 2 == 1), matrix(12, 24, order / 2 == 1));
    const Value rows = order < 2 ? inner_product : transpose(inner_product, {0, 2, 1});
    expect_matches_reference({matmul(rows, constant(random({rows.shape().back(), 8}, 0.2F)))});
  }
}

}  // namespace
}  // namespace anyfer::testing
