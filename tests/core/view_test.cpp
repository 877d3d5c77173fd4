#include "core/view.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace anyfer {
namespace {

using Offsets = std::vector<int64_t>;

Offsets offsets_of(const View& view) {
  Offsets offsets;
  for_each_offset(view, [&](int64_t offset) { offsets.push_back(offset); });
  return offsets;
}

class RandomViews : public ::testing::Test {
 protected:
  int64_t pick(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }

  Shape shape() {
    Shape result(pick(0, 4));
    for (int64_t& length : result) length = pick(1, 4);
    return result;
  }

  /// Another shape with as many elements.
  Shape reshape_of(const Shape& original) {
    Shape result(pick(1, 4), 1);
    int64_t left = element_count(original);
    for (int64_t prime : {2, 3}) {
      for (; left % prime == 0; left /= prime) result[pick(0, std::ssize(result) - 1)] *= prime;
    }
    return result;
  }

  /// In any axis order, and now and then with gaps, backwards or repeating.
  View view(const Shape& shape) {
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (pick(0, 1)) std::ranges::shuffle(order, random_);
    View result = View::dense(shape, order);
    for (int64_t& stride : result.strides) stride *= pick(0, 3) == 0 ? pick(-2, 2) : 1;
    result.offset = pick(0, 9);
    return result;
  }

 private:
  std::mt19937 random_{1};
};

TEST(View, NamesTheElementsOfEachRearrangement) {
  const View matrix = View::row_major({2, 3});
  EXPECT_EQ(offsets_of(matrix), (Offsets{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(offsets_of(matrix.transposed({1, 0})), (Offsets{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(offsets_of(matrix.sliced(1, 2, 2, -2)), (Offsets{2, 0, 5, 3}));
  EXPECT_EQ(offsets_of(matrix.sliced(1, 1, 1).broadcast_to({2, 2, 2})), (Offsets{1, 1, 4, 4, 1, 1, 4, 4}));
  EXPECT_EQ(offsets_of(View::row_major({})), Offsets{0});
  EXPECT_EQ(offsets_of(View::row_major({3, 0})), Offsets{});
}

TEST(View, KnowsItsLayout) {
  const View image = View::dense({2, 3, 4, 5}, {0, 2, 3, 1});
  EXPECT_EQ(image.strides, (Strides{60, 1, 15, 3}));
  EXPECT_EQ(image.axis_order(), (std::vector{0, 2, 3, 1}));
  EXPECT_TRUE(image.is_contiguous_along(1));
  EXPECT_FALSE(image.is_contiguous_along(3));
  EXPECT_TRUE(image.reshaped({2, 3, 20}));
  EXPECT_FALSE(image.reshaped({2, 12, 5}));
}

TEST(View, EqualityIgnoresTheStrideOfASingleElement) {
  EXPECT_EQ((View{{1, 4}, {99, 1}}), View::row_major({1, 4}));
  EXPECT_NE((View{{1, 4}, {4, 2}}), View::row_major({1, 4}));
  EXPECT_NE((View{{1, 4}, {4, 1}, 1}), View::row_major({1, 4}));
}

TEST(View, ReadsAndWritesOnlyItsElements) {
  Tensor tensor = Tensor::from_ints({2, 3}, {0, 1, 2, 3, 4, 5});
  const View column = View::row_major({2, 3}).sliced(1, 1, 1);
  EXPECT_EQ(read_view(tensor, column).to_ints(), (Offsets{1, 4}));
  write_view(tensor, column, Tensor::from_ints({2, 1}, {-1, -4}));
  EXPECT_EQ(tensor.to_ints(), (Offsets{0, -1, 2, 3, -4, 5}));
}

TEST_F(RandomViews, ReshapingSucceedsExactlyWhereStridesCanExpressIt) {
  int expressible = 0;
  for (int round = 0; round < 2000; ++round) {
    const View original = view(shape());
    const Offsets offsets = offsets_of(original);
    // The only strides that can work are the distances from the first element to its neighbours.
    View only = View::row_major(reshape_of(original.shape));
    only.offset = original.offset;
    for (int64_t& stride : only.strides) stride = offsets[stride % std::ssize(offsets)] - offsets[0];
    const std::optional<View> reshaped = original.reshaped(only.shape);
    ASSERT_EQ(reshaped, offsets_of(only) == offsets ? std::optional(only) : std::nullopt) << "round " << round;
    expressible += reshaped.has_value();
  }
  EXPECT_GT(expressible, 500);
  EXPECT_LT(expressible, 1900);
}

TEST_F(RandomViews, SimplifyingKeepsTheElementsPaired) {
  const auto pairs_of = [](const std::vector<View>& views) {
    const Offsets first = offsets_of(views[0]), second = offsets_of(views[1]);
    std::vector<std::pair<int64_t, int64_t>> pairs(first.size());
    for (size_t i = 0; i < first.size(); ++i) pairs[i] = {first[i], second.at(i)};
    std::ranges::sort(pairs);
    return pairs;
  };
  for (int round = 0; round < 500; ++round) {
    const Shape common = shape();
    const std::vector views{view(common), view(common)};
    ASSERT_EQ(pairs_of(simplify_together(views)), pairs_of(views)) << "round " << round;
  }
}

TEST(View, SimplifyingMergesWhatEveryViewCan) {
  const View image = View::dense({2, 3, 4, 5}, {0, 2, 3, 1});
  EXPECT_EQ(simplify_together({image, image})[0].shape, Shape{120});
  EXPECT_EQ(simplify_together({image, View::row_major(image.shape)})[0].shape, (Shape{2, 20, 3}));
  EXPECT_EQ(simplify_together({View::row_major({})})[0].shape, Shape{1});
}

}  // namespace
}  // namespace anyfer
