#include <gtest/gtest.h>

#include <random>
#include <set>

#include "backends/cuda/params/lanes.hpp"
#include "backends/cuda/params/tensor_convs.hpp"

namespace anyfer::cuda {
namespace {

TEST(Divisor, AgreesWithDivisionOverTheWholeRange) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const int divisor = i < 300 ? i + 1 : std::max<int>(random() >> (1 + i % 31), 1);
    const int largest_multiple = INT32_MAX / divisor * divisor;
    for (int n : {0, divisor - 1, divisor, largest_multiple - 1, largest_multiple, INT32_MAX,
                  static_cast<int>(random() >> 1)}) {
      int quotient = n;
      ASSERT_EQ(Divisor::of(divisor).take(quotient), n % divisor);
      ASSERT_EQ(quotient, n / divisor);
    }
  }
}

TEST(PatchBounds, AgreeWithComparingEachAxis) {
  std::mt19937 random(2);
  const auto pick = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  for (int i = 0; i < 50000; ++i) {
    const int reach = i % 2 == 0 ? 4 : 5000;
    const Pixel size{pick(1, reach), pick(1, reach), pick(1, reach)}, last = PatchSource::kLast;
    const Pixel corner{pick(0, size.image - 1), pick(-reach, reach), pick(-reach, reach)};
    const Pixel at{pick(0, std::min(reach, last.image)), pick(0, std::min(reach, last.y)),
                   pick(0, std::min(reach, last.x))};
    ASSERT_EQ(PatchBounds::of(corner, size).has(PatchSource::of(at, {})), (corner + at).is_inside(size));
    ASSERT_FALSE(PatchBounds().has(PatchSource::of(at, {})));
  }
}

TEST(Columns, GiveEachThreadRunsOfNeighbouringChannels) {
  for (int columns = 16; columns <= 256; columns += 16) {
    std::set<int> channels;
    for (int column = 0; column < columns; ++column) channels.insert(channel_of_column(columns, column));
    EXPECT_EQ(channels.size(), columns);
    EXPECT_EQ(*channels.rbegin(), columns - 1);
  }
  std::vector<int> of_second_thread;
  for (int column = 2; column < 48; column += column % 2 == 0 ? 1 : 7)
    of_second_thread.push_back(channel_of_column(48, column));
  EXPECT_EQ(of_second_thread, (std::vector{8, 9, 10, 11, 12, 13, 14, 15, 36, 37, 38, 39}));
}

TEST(Lanes, GiveEachPartOfEachLaneToOneThread) {
  for (int part_bits = 0; part_bits <= 8; ++part_bits) {
    for (int distance_bits : {0, 8 - part_bits}) {
      const Lanes lanes{.part_bits = part_bits, .distance_bits = distance_bits};
      std::set<int> taken;
      for (int thread = 0; thread < kLaneThreads; ++thread)
        taken.insert(lanes.lane_of(3, thread) * lanes.parts() + lanes.part_of(thread));
      EXPECT_EQ(taken.size(), kLaneThreads);
      EXPECT_EQ(*taken.begin(), 3 * kLaneThreads);
      EXPECT_EQ(*taken.rbegin(), 4 * kLaneThreads - 1);
    }
  }
}

}  // namespace
}  // namespace anyfer::cuda
