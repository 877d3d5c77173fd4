#include "harness.hpp"

namespace anyfer::testing {
namespace {

using Indexing = KernelTest;

TEST_F(Indexing, TopKOnEveryAxisWithTies) {
  const Value ties = cast(input({4, 70, 3}, DType::i8), DType::f32), x = input({2, 3000});
  expect_matches_reference({make_node(TopK{0, 4}, {ties}), make_node(TopK{1, 33}, {ties}),
                            make_node(TopK{2, 1}, {ties}), make_node(TopK{1, 300}, {x}),
                            make_node(TopK{1, 3000}, {slice(x, 1, 2999, 3000, -1)})});
}

TEST_F(Indexing, LongLanes) {
  const Value x = input({9000});
  expect_matches_reference(
      {make_node(TopK{0, 8500}, {x}), make_node(Scatter{0, ScalarOp::add}, {x, input({70}, DType::i64), input({70})})});
}

TEST_F(Indexing, TopKOfLanesWhoseSamplesMislead) {
  Tensor values = random({9000});
  for (int64_t at = 0; at < values.count(); at += 32) values.values<float>()[at] = -10;
  expect_matches_reference({make_node(TopK{0, 300}, {input(values)}), make_node(TopK{0, 512}, {input({600})}),
                            make_node(TopK{0, 1}, {input(Tensor({DType::f32, {5000}}))})});
}

TEST_F(Indexing, TopKOfSpecialValues) {
  const Tensor values = Tensor::from_floats({8}, {-0.0F, -INFINITY, NAN, 0, -1, INFINITY, -NAN, 1e-30F});
  EXPECT_EQ(make_node(TopK{0, 8}, {constant(values)}).constant()->to_ints(),
            (std::vector<int64_t>{2, 6, 5, 7, 0, 3, 4, 1}));
  expect_matches_reference({make_node(TopK{0, 8}, {input(values)})});
}

TEST_F(Indexing, ScatterAppliesUpdatesInOrderAndSkipsOutsiders) {
  const auto scattered = [](ScalarOp combine) {
    return make_node(Scatter{0, combine}, {constant(Tensor::from_floats({3}, {1, 2, 3})),
                                           constant(Tensor::from_ints({5}, {0, -1, 0, 3, -4})),
                                           constant(Tensor::from_floats({5}, {10, 20, 30, 40, 50}))});
  };
  EXPECT_EQ(scattered(ScalarOp::cast).constant()->to_floats(), (std::vector<float>{30, 2, 20}));
  EXPECT_EQ(scattered(ScalarOp::add).constant()->to_floats(), (std::vector<float>{41, 2, 23}));
}

TEST_F(Indexing, ScatterWithEveryCombination) {
  for (DType dtype : {DType::f32, DType::u8, DType::i64}) {
    const Value data = input({3, 7, 5}, dtype), updates = input({3, 11, 5}, dtype);
    const Value indices = input({3, 11, 5}, DType::i64);
    std::vector<Value> outputs;
    for (ScalarOp combine : {ScalarOp::cast, ScalarOp::add, ScalarOp::mul, ScalarOp::min, ScalarOp::max}) {
      outputs.push_back(make_node(Scatter{1, combine}, {data, indices, updates}));
    }
    outputs.push_back(make_node(
        Scatter{0},
        {transpose(data, {2, 1, 0}), broadcast(input({4, 1, 1}, DType::i64), {4, 7, 3}), input({4, 7, 3}, dtype)}));
    expect_matches_reference(outputs);
  }
}

TEST_F(Indexing, ScatterOfMoreLanesThanGoTogether) {
  const Value rows = broadcast(input({4, 1, 1}, DType::i64), {4, 9, 67});
  expect_matches_reference({make_node(Scatter{0}, {input({6, 9, 67}), rows, transpose(input({4, 67, 9}), {0, 2, 1})})});
}

TEST_F(Indexing, BetweenLayers) {
  const Value features = make_node(random_conv(8, 8, {}, {}), {image({1, 8, 6, 5})});
  const Value scattered =
      make_node(Scatter{2, ScalarOp::add}, {features, input({1, 8, 4, 5}, DType::i64), input({1, 8, 4, 5})});
  expect_matches_reference({make_node(random_conv(8, 8, {}, {}), {scattered})});
}

}  // namespace
}  // namespace anyfer::testing
