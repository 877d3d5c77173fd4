#include <algorithm>

#include "passes/optimise.hpp"
#include "passes/rebatch.hpp"
#include "passes/regions.hpp"
#include "schedules.hpp"
#include "support/chains.hpp"

namespace anyfer::testing {
namespace {

using Heads = PassTest;

TEST_F(Heads, EachLevelIsDecodedAfterItsOwnConvolution) {
  const Value large = image(8), small = transpose(input({1, 3, 2, 8}), {0, 3, 1, 2});
  EXPECT_EQ(steps_of(decoded({conv(large, 64), conv(small, 64)}, {conv(large, 3, 3), conv(small, 3, 3)})),
            "conv expectation conv expectation conv pointwise conv pointwise");
}

TEST_F(Heads, LogitsInAnotherOrderAreDecodedTogether) {
  const auto joined = [&] {
    return concat({reshape(conv(image(8), 16), {1, 16, 30}), reshape(conv(image(8), 16), {1, 16, 30})}, 2);
  };
  const Value apart = reshape(joined(), {1, 4, 4, 60});  // A side's bins are four channels from one another.
  EXPECT_EQ(steps_of({make_node(Expectation{1, Tensor::from_floats({4}, {0, 1, 2, 3})}, {apart})}),
            "conv conv expectation");
  EXPECT_EQ(steps_of({pointwise(ScalarOp::sigmoid, {slice(joined(), 1, 0, 8, 2)})}), "conv conv pointwise");
}

TEST_F(Heads, TheDecodingClosesARegionInABatchToo) {
  Graph graph;
  const auto level = [&](int64_t side, int64_t outputs) {
    return conv(transpose(add_input(graph, "x", {DType::f32, {1, side, side, 8}}), {0, 3, 1, 2}), outputs);
  };
  for (const Value& output : decoded({level(4, 64), level(2, 64)}, {level(4, 8), level(2, 8)}))
    graph.outputs.push_back({"y", output});
  schedule = make_steps(rebatch(optimise(graph), 3), Precision::f32);
  size_t regions = 0;
  for (int first = 0; first < std::ssize(schedule.steps); ++first)
    regions += regions_from(schedule, find_readers(schedule), first, 2).size();
  EXPECT_EQ(regions, 4);
}

TEST_F(Heads, BranchesThatBeginAlikeShareAConvolution) {
  const auto branches = [&](int64_t size, int64_t outputs) {
    const Value x = image(8);
    return std::vector{pixels(conv(conv(x, 16, 3), 8)), pixels(conv(conv(x, outputs, size), 8))};
  };
  ASSERT_EQ(steps_of(branches(3, 32)), "conv conv conv");
  EXPECT_EQ(schedule.steps[0].output.shape()[1], 48);
  EXPECT_EQ(steps_of(branches(1, 32)), "conv conv conv conv");
  EXPECT_EQ(steps_of(branches(3, 256)), "conv conv conv conv");
}

}  // namespace
}  // namespace anyfer::testing
