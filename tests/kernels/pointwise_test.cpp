#include "harness.hpp"

namespace anyfer::testing {
namespace {

using PointwiseKernels = KernelTest;
using enum ScalarOp;

TEST_F(PointwiseKernels, EveryFloatOperation) {
  const Value x = input({3, 37}, DType::f32, 1.4F), y = input({37}, DType::f32, 3);
  std::vector<Value> outputs;
  for (auto op = neg; op <= max; op = static_cast<ScalarOp>(static_cast<int>(op) + 1)) {
    if (op != bit_not) outputs.push_back(arity(op) == 1 ? pointwise(op, {x}) : pointwise(op, {x, y}));
  }
  expect_matches_reference(outputs);
}

TEST_F(PointwiseKernels, Extremes) {
  const Value x = input(Tensor::from_floats({8}, {-1e30F, -200, -88, -0.0F, 1e-30F, 88, 200, 1e30F}));
  std::vector<Value> outputs;
  for (ScalarOp op : {exp, tanh, erf, sigmoid, silu, gelu, hard_swish, round}) outputs.push_back(pointwise(op, {x}));
  expect_matches_reference(outputs);
}

TEST_F(PointwiseKernels, FusedProgramWithBroadcasting) {
  const Value a = input({2, 5, 7, 9}), b = input({5, 1, 1}), c = input({7, 1});
  expect_matches_reference({pointwise(tanh, {(a * b + c) * scalar(0.5F)}) - a / scalar(3)});
}

TEST_F(PointwiseKernels, RepeatedRowsAndNumbersOverManyBlocks) {
  for (const int64_t width : {40, 384, 1100}) {
    const Value x = input({3, 29, width}), row = input({width}), own_row = input({3, 1, width}), number = input({1});
    expect_matches_reference({(x - number * row) * own_row + row, broadcast(row, x.shape()) * number});
  }
}

TEST_F(PointwiseKernels, IntegersAndBooleans) {
  for (DType dtype : {DType::i8, DType::u8, DType::i16, DType::u16, DType::i32, DType::u32, DType::i64}) {
    const Value a = input({5, 11}, dtype), b = input({11}, dtype);
    const Value chosen = pointwise(select, {pointwise(less, {a, b}), a * b, a / b});
    expect_matches_reference({chosen, pointwise(bit_xor, {a, b}), anyfer::cast(a, DType::f32) * scalar(0.5F)});
  }
  const Value x = input({40}, DType::f32, 100);
  expect_matches_reference({anyfer::cast(x, DType::i32), pointwise(less_equal, {x, scalar(0)}),
                            pointwise(select, {input({40}, DType::boolean), x, scalar(1)})});
}

TEST_F(PointwiseKernels, HalfInputsAndOutputs) {
  expect_matches_reference({anyfer::cast(input({3, 35}, DType::f16) + input({35}), DType::f16)});
}

TEST_F(PointwiseKernels, TransposingCopies) {
  const Value x = input({2, 80, 37, 11});
  expect_matches_reference({transpose(x, {0, 2, 3, 1}), transpose(x, {3, 2, 1, 0}),
                            pointwise(sigmoid, {transpose(x, {0, 3, 2, 1})}), slice(x, 3, 10, 4, -3),
                            transpose(input({9, 70}, DType::u8), {1, 0}),
                            transpose(input({9, 7}, DType::i64), {1, 0})});
}

TEST_F(PointwiseKernels, NearestUpsamplingIntoAConcat) {
  for (int64_t channels : {16, 5}) {
    const Value small = reshape(image({2, channels, 5, 7}), {2, channels, 5, 1, 7, 1});
    const Value large = reshape(broadcast(small, {2, channels, 5, 2, 7, 2}), {2, channels, 10, 14});
    const Value joined = concat({large, image({2, 8, 10, 14})}, 1);
    expect_matches_reference({make_node(random_conv(channels + 8, 8, {}, {}), {joined})});
  }
}

TEST_F(PointwiseKernels, ScalarsAndEightAxes) {
  expect_matches_reference(
      {input(Shape{}) + input(Shape{}), transpose(input({2, 3, 2, 3, 2, 3, 2, 3}), {7, 6, 5, 4, 3, 2, 1, 0})});
}

TEST_F(PointwiseKernels, OutputsThatNeedNoComputing) {
  const Value x = input({4, 3}), y = x * x;
  expect_matches_reference({x, y, y, constant(random({5})), concat({y, x, y}, 1), slice(x, 0, 0, 0)});
}

}  // namespace
}  // namespace anyfer::testing
