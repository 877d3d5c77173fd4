#include "core/small_vector.hpp"

#include <gtest/gtest.h>

#include <random>

namespace anyfer {
namespace {

TEST(SmallVector, FollowsAVectorOnBothSidesOfItsInlineSize) {
  using Small = SmallVector<int, 3>;
  std::mt19937 random(1);
  Small small;
  std::vector<int> usual;
  for (int turn = 0; turn < 2000; ++turn) {
    const size_t place = random() % (usual.size() + 1), count = random() % 5;
    const size_t end = std::min(place + count, usual.size());
    const auto change = [&, kind = random() % 5](auto& values) {
      if (kind == 0) values.push_back(turn);
      if (kind == 1) values.insert(values.begin() + place, count, turn);
      if (kind == 2) values.erase(values.begin() + place, values.begin() + end);
      if (kind == 3) values.resize(count, turn);
    };
    change(small);
    change(usual);
    Small copy = small;
    small = turn % 2 == 0 ? copy : std::move(copy);
    ASSERT_EQ(std::vector<int>(small), usual);
  }
}

TEST(SmallVector, TakesItsOwnElements) {
  SmallVector<int, 3> values{1, 2, 3};
  values.insert(values.begin() + 1, values.begin(), values.end());
  EXPECT_EQ(values, (std::vector{1, 1, 2, 3, 2, 3}));
  EXPECT_EQ(erase(values, 2), 2);
  EXPECT_EQ(values, (std::vector{1, 1, 3, 3}));
  EXPECT_LT(values, (SmallVector<int, 3>{1, 2}));
}

}  // namespace
}  // namespace anyfer
