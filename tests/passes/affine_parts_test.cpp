#include "schedules.hpp"

namespace anyfer::testing {
namespace {

using AffineParts = PassTest;

TEST_F(AffineParts, ABoxsCentreAndSizeAreOneProgram) {
  const Value distances = input({1, 4, 12}), anchors = numbers({1, 2, 12});
  const Value first = anchors - slice(distances, 1, 0, 2), last = anchors + slice(distances, 1, 2, 2);
  EXPECT_EQ(steps_of({concat({(first + last) / scalar(2), last - first}, 1) * numbers({1, 12})}), "pointwise");
}

TEST_F(AffineParts, MayHaveOneVariable) {
  const Value x = input({1, 3, 5});
  EXPECT_EQ(steps_of({concat({x * numbers({5}) + scalar(1), numbers({3, 1}) - x}, 2)}), "pointwise");
}

TEST_F(AffineParts, StayApartUnlessBothAreAffineInTheSameValues) {
  const Value x = input({1, 3, 5}), y = input({1, 3, 5});
  EXPECT_EQ(steps_of({concat({x + y, x * y}, 1), concat({x - y, x * numbers({5})}, 1),
                      concat({y - x, numbers({5}) / x + y}, 1)}),
            "pointwise pointwise pointwise pointwise pointwise pointwise");
}

}  // namespace
}  // namespace anyfer::testing
