#include <cmath>

#include "harness.hpp"
#include "support/framing.hpp"

namespace anyfer::testing {
namespace {

class Letterboxes : public KernelTest {
 protected:
  /// Of a random frame. With a deviation of 1, one grey level is beyond the tolerance of f32.
  Value letterbox(const Letterbox& op, const Framing& framing, int64_t spare_bytes = 0) {
    const int64_t row_bytes = framing.is_yuv() ? framing.width * kFrameChannels : framing.row_bytes();
    const Tensor noise = random({framing.height * row_bytes + spare_bytes}, 128);
    Tensor frame({DType::u8, noise.shape()});
    std::ranges::transform(noise.values<float>(), frame.values<uint8_t>().begin(),
                           [](float x) { return std::min(x + 128, 255.0F); });
    const Tensor fields = tensor_of(framing);
    return make_node(op, {input(frame), input(fields)});
  }
};

TEST_F(Letterboxes, ShrinkEnlargeAndKeepTheSize) {
  const Letterbox op{.height = 45, .width = 70, .pad_value = 114};
  expect_matches_reference({letterbox(op, {301, 170, 70, 40, 0, 2}), letterbox(op, {9, 14, 29, 45, 20, 0}, 1000),
                            letterbox(op, {70, 31, 70, 31, 0, 7}), letterbox(op, {1, 1, 70, 45, 0, 0}),
                            letterbox(op, {900, 1, 70, 1, 0, 44})});
}

TEST_F(Letterboxes, ReorderAndNormaliseInAnyLayout) {
  const Letterbox op{33, 64, 7, true, {120, 110, 100}, {60, 50, 40}};
  const Framing framing{50, 40, 41, 33, 11, 0};
  expect_matches_reference({transpose(letterbox(op, framing), {0, 2, 3, 1}), cast(letterbox(op, framing), DType::f16),
                            make_node(random_conv(3, 8, padded(3), padded(3)), {letterbox(op, framing)})});
}

TEST_F(Letterboxes, ReadPartOfAWiderFrame) {
  const Letterbox op{.height = 45, .width = 70, .pad_value = 114};
  expect_matches_reference({letterbox(op, {70, 31, 70, 31, 0, 7, {.pitch = 301}}),
                            letterbox(op, {90, 100, 40, 45, 15, 0, {.pitch = 1024}}),
                            letterbox(op, {9, 14, 29, 45, 20, 0, {.pitch = 28}})});
}

/// Frames of 50x30 among noise: planar 4:2:0, a turned NV12 with a pitch and margins, mirrored P010, and 12-bit 4:4:4.
TEST_F(Letterboxes, ConvertYuvOfAnyLayout) {
  const Letterbox op{.height = 45, .width = 70, .pad_value = 114, .is_bgr = true};
  const auto coloured = [](YuvLayout it) {
    std::tie(it.black, it.luma_gain, it.red_by_cr) = std::tuple(128, 9539, 14686);
    std::tie(it.green_by_cb, it.green_by_cr, it.blue_by_cb) = std::tuple(-1747, -4366, 17305);
    return it;
  };
  const YuvLayout planar = coloured({8, 50, 1500, 1875, 25, 1, 1, 1});
  const YuvLayout turned = coloured({8, 64, 2176, 2177, 64, 2, 1, 1, 2, 0, 1, 31, -1, 0});
  const YuvLayout mirrored = coloured({16, 128, 3840, 3842, 128, 4, 1, 1, 49, -1, 0});
  const YuvLayout unsampled = coloured({12, 100, 3000, 6000, 100, 2, 0, 0});
  expect_matches_reference(
      {letterbox(op, {50, 30, 70, 42, 0, 1, planar}), letterbox(op, {50, 30, 50, 30, 9, 7, planar}),
       letterbox(op, {30, 50, 27, 45, 21, 0, turned}), letterbox(op, {50, 30, 17, 10, 3, 3, mirrored}, 1500),
       letterbox(op, {50, 30, 70, 45, 0, 0, unsampled}, 4500)});
}

using BestClasses = KernelTest;

TEST_F(BestClasses, InEitherLayoutWithTies) {
  const auto best = [&](const Value& scores) {
    return make_node(BestClass{-0.5}, {scores, input({scores.shape()[0]})});
  };
  const Value ties = input(random_tensor({DType::i32, {37, 91}}, 1).converted(DType::f32));
  expect_matches_reference({best(ties), best(transpose(input({80, 1003}), {1, 0})),
                            best(slice(input({70, 85}), 1, 5, 3)), transpose(best(input({1, 1})), {1, 0})});
}

TEST_F(BestClasses, OfSpecialValues) {
  const Tensor scores = Tensor::from_floats({4, 3}, {1, NAN, 2, -INFINITY, -INFINITY, -INFINITY, 1, 3, 2, 1, 3, NAN});
  const Tensor weights = Tensor::from_floats({4}, {1, 1, NAN, 0.25});
  EXPECT_TRUE(tensors_near(*make_node(BestClass{0.25}, {constant(scores), constant(weights)}).constant(),
                           Tensor::from_floats({2, 4}, {NAN, -INFINITY, NAN, 0.25, 1, 0, 1, 0}), 0));
  expect_matches_reference({make_node(BestClass{0.25}, {input(scores), input(weights)})});
}

class Suppressions : public KernelTest {
 protected:
  /// Boxes with sides of 10 to 30, within `spread` of the origin. Scores are in -1..1, with many ties.
  Value nms(int64_t count, float spread, const Nms& op) {
    Tensor corners = random({4, count}, spread), scores = random({count}), classes = random({count}, 3);
    const std::span<float> values = corners.values<float>();
    for (int64_t i = 0; i < 2 * count; ++i)
      values[2 * count + i] = values[i] + 20 + 10 * values[2 * count + i] / spread;
    for (float& score : scores.values<float>()) score = std::round(score * 500) / 500;
    for (float& index : classes.values<float>()) index = std::floor(std::abs(index));
    return make_node(op, {transpose(input(corners), {1, 0}), input(scores), input(classes)});
  }
};

TEST_F(Suppressions, OfFewCandidates) {
  expect_matches_reference({nms(8400, 30, {{0.98, 0.5}, 300}), nms(100, 20, {{0, 0.3, true}, 300}),
                            nms(500, 20, {{0, 0.3}, 300, BoxForm::centre_and_size}), nms(50, 20, {{1, 0.5}, 10}),
                            nms(1, 20, {{-2, 0}, 1}), transpose(nms(700, 5, {{0, 1}, 33}), {1, 0})});
}

// The first two are crowded, so that every candidate is looked at before the output is full.
TEST_F(Suppressions, OfThousandsOfCandidates) {
  expect_matches_reference({nms(10000, 40, {{0, 0.3}, 300}), nms(2048, 60, {{-2, 0.2, true}, 300}),
                            nms(3000, 100, {{-2, 0.45}, Nms::kMaxLimit})});
}

TEST_F(Suppressions, KeepWhatIsNotANumber) {
  const Tensor corners = Tensor::from_floats({4, 4}, {0, 0, 9, 9, 0, 0, 9, 9, 0, NAN, 9, 9, 20, 0, 29, 9});
  const Tensor scores = Tensor::from_floats({4}, {0.9, 0.8, 0.7, NAN}), classes({DType::f32, {4}});
  const Nms op{{0.5, 0.5}, 3};
  EXPECT_TRUE(tensors_near(
      *make_node(op, {constant(corners), constant(scores), constant(classes)}).constant(),
      Tensor::from_floats({4, 6}, {3, 0, 0, 0, 0, 0, 20, 0, 29, 9, NAN, 0, 0, 0, 9, 9, 0.9, 0, 0, NAN, 9, 9, 0.7, 0}),
      0));
  expect_matches_reference({make_node(op, {input(corners), input(scores), input(classes)})});
}

}  // namespace
}  // namespace anyfer::testing
