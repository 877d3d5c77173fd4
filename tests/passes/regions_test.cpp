#include "passes/regions.hpp"

#include <gmock/gmock.h>

#include "passes/plan_memory.hpp"
#include "schedules.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using Members = std::vector<int>;

class Regions : public PassTest {
 protected:
  /// Of the graph with one input of 8 channels that `outputs_of` makes.
  std::vector<Members> members_from(int first, const std::function<std::vector<Value>(const Value&)>& outputs_of) {
    Graph graph;
    for (const Value& output : outputs_of(transpose(add_input(graph, "x", {DType::f32, {1, 6, 5, 8}}), {0, 3, 1, 2})))
      graph.outputs.push_back({"y", pixels(output)});
    schedule = make_steps(graph, Precision::f32);
    regions = regions_from(schedule, find_readers(schedule), first, 4);
    std::vector<Members> members(regions.size());
    std::ranges::transform(regions, members.begin(), &Region::members);
    return members;
  }

  static Value pooled(const Value& x) {
    return make_node(Pool{Pool::Kind::max, {3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, {x});
  }

  std::vector<Region> regions;
};

TEST_F(Regions, AreChainsThatKeepTheirInnerResultsOrOneSideOutput) {
  EXPECT_THAT(members_from(0, [&](const Value& x) { return std::vector{conv(conv(conv(x, 16, 3), 8) + x, 8)}; }),
              ElementsAre(Members{0, 1, 2}, Members{0, 1}));
  EXPECT_EQ(regions[1].step.inputs.size(), 1);

  const auto with_a_second_reader = [&](const auto& reader) {
    return members_from(0, [&](const Value& x) {
      const Value inner = conv(x, 8, 3);
      return reader(inner, activate(conv(inner, 8), {Activation::Kind::silu}));
    });
  };
  EXPECT_THAT(with_a_second_reader([](const Value& inner, const Value& last) { return std::vector{last, inner}; }),
              ElementsAre(Members{0, 1}));
  EXPECT_EQ(regions.at(0).step.outputs().size(), 2);
  EXPECT_THAT(with_a_second_reader([](const Value& inner, const Value& last) { return std::vector{last + inner}; }),
              ElementsAre(Members{0, 1}));
  EXPECT_EQ(regions.at(0).step.outputs().size(), 1);
}

TEST_F(Regions, HaveMemoryForASideOutput) {
  const auto block = [&](const Value& x) {
    const Value inner = conv(x, 16);
    return std::vector{conv(conv(conv(activate(conv(inner, 8, 3), {Activation::Kind::silu}), 16, 3) * inner, 8), 8, 3)};
  };
  ASSERT_THAT(members_from(0, block), ElementsAre(Members{0, 1}));
  merge_regions(schedule, regions);
  plan_memory(schedule, 1);
  const Storage& side = schedule.storages[schedule.steps[0].outputs()[1]->storage];
  for (const Step& step : std::span(schedule.steps).first(3)) {
    const Storage& other = schedule.storages[step.output.storage];
    EXPECT_TRUE(other.arena_offset >= side.arena_offset + side.bytes ||
                side.arena_offset >= other.arena_offset + other.bytes);
  }
}

TEST_F(Regions, MayCloseWithOneStepOnTheirResult) {
  const auto closed_by = [&](const auto& close) {
    return members_from(0, [&](const Value& x) { return std::vector{close(conv(conv(x, 8, 3), 16))}; });
  };
  const auto quantised = [](const Value& y) { return quantise(y, {}); };
  EXPECT_THAT(closed_by(quantised), ElementsAre(Members{0, 1, 2}, Members{0, 1}));
  EXPECT_EQ(regions[0].step.output.dtype, DType::u8);
  EXPECT_THAT(closed_by([&](const Value& y) { return pooled(pointwise(ScalarOp::exp, {y})); }),
              ElementsAre(Members{0, 1, 2}, Members{0, 1}));
  EXPECT_THAT(closed_by([&](const Value& y) { return pointwise(ScalarOp::exp, {transpose(y, {0, 1, 3, 2})}); }),
              ElementsAre(Members{0, 1}));
}

TEST_F(Regions, PairAConvolutionWithANeighbourOfAnotherShape) {
  const auto normalised = [&](const Value& x) {
    const Normalise op{2, 1e-5F, *numbers({8}).constant(), *numbers({8}).constant()};
    return transpose(reshape(make_node(op, {reshape(pixels(x), {1, 30, 8})}), {1, 3, 10, 8}), {0, 3, 1, 2});
  };
  ASSERT_THAT(members_from(0, [&](const Value& x) { return std::vector{conv(normalised(x), 16)}; }),
              ElementsAre(Members{0, 1}));
  EXPECT_EQ(regions[0].step.inputs.size(), 1);
  EXPECT_THAT(members_from(0, [&](const Value& x) { return std::vector{conv(slice(normalised(x), 3, 0, 9), 16)}; }),
              ElementsAre());
  ASSERT_THAT(members_from(0, [&](const Value& x) { return std::vector{conv(x, 8) * x}; }), ElementsAre(Members{0, 1}));
  EXPECT_EQ(regions[0].step.inputs.size(), 2);
}

TEST_F(Regions, SayWhereEachChannelComesFrom) {
  const auto block = [&](const Value& x) {
    const Value both = conv(x, 16), half = slice(both, 1, 8, 8);
    return std::vector{conv(concat({both, conv(half, 8, 3) + half}, 1), 8)};
  };
  ASSERT_THAT(members_from(0, block), ElementsAre(Members{0, 1, 2}, Members{0, 1}));
  EXPECT_EQ(regions[0].step.inputs.size(), 1);
  EXPECT_THAT(regions[0].step.parts[1].pieces[1], ElementsAre(Piece{false, 0, 8, 8}));
  EXPECT_THAT(regions[0].step.parts[2].pieces[0], ElementsAre(Piece{false, 0, 0, 16}, Piece{false, 1, 0, 8}));

  ASSERT_THAT(members_from(1, block), ElementsAre(Members{1, 2}));
  EXPECT_THAT(regions[0].step.parts[1].pieces[0],
              ElementsAre(Piece{true, 1, 0, 8}, Piece{true, 0, 0, 8}, Piece{false, 0, 0, 8}));
}

TEST_F(Regions, EndBeforeAStepThatReadsOtherPixels) {
  EXPECT_THAT(members_from(0, [&](const Value& x) { return std::vector{conv(slice(conv(x, 8, 3), 3, 1, 4), 8)}; }),
              ElementsAre());
}

TEST_F(Regions, MayWriteNeighbouringChannelsAndKeepTheOrderOfTheRest) {
  const auto pyramid = [&](const Value& x) {
    const Value first = conv(x, 8), second = pooled(first), third = pooled(second);
    return std::vector{conv(concat({first, second, third, pooled(third)}, 1), 8)};
  };
  ASSERT_THAT(members_from(1, pyramid), ElementsAre(Members{1, 2, 3, 4}, Members{1, 2, 3}, Members{1, 2}));
  regions.erase(regions.begin());
  EXPECT_THAT(regions[0].step.output_parts, ElementsAre(0, 1, 2));
  EXPECT_EQ(regions[0].step.output.shape()[1], 24);
  EXPECT_EQ(regions[0].step.output.view.offset, 8);
  EXPECT_THAT(merge_regions(schedule, {regions[0]}), ElementsAre(0, 3, 4));
  EXPECT_THAT(schedule.after, ElementsAre(Members{}, Members{0}, Members{0, 1}));
}

}  // namespace
}  // namespace anyfer::testing
