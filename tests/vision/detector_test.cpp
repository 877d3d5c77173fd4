// From frames to boxes on every usable device, with networks whose outputs the tests choose.

#include "vision/detector.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/error.hpp"
#include "engine/networks.hpp"
#include "support/allocations/counter.hpp"
#include "support/devices.hpp"
#include "vision/image_file.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;
using Metadata = std::map<std::string, std::string>;

const Metadata kEndToEnd{{"end2end", "True"}};

/// It gives these outputs for any image. Its input of 64x32 has 32 + 8 + 2 cells.
Network giving(const std::vector<Tensor>& outputs, const Metadata& metadata = {}) {
  Network network{.inputs = {{"image", {DType::f32, {outputs[0].shape()[0], 3, 32, 64}}}}, .metadata = metadata};
  for (const Tensor& output : outputs) {
    const std::string name = text("output{}", network.outputs.size());
    network.constants["known " + name] = output;
    network.layers.push_back({name, "Identity", 17, {"known " + name}, {name}});
    network.outputs.push_back({name, output.type()});
  }
  return network;
}

Tensor with_row(Tensor output, int64_t first, int64_t stride, const std::vector<float>& row) {
  for (size_t i = 0; i < row.size(); ++i) output.values<float>()[first + i * stride] = row[i];
  return output;
}

Tensor zeros(const Shape& shape) { return Tensor({DType::f32, shape}); }

void for_each_detector(const Network& network, const DetectorOptions& options,
                       const std::function<void(Detector&)>& check) {
  Model model = model_of(network);
  ASSERT_FALSE(usable_devices().empty());
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    SCOPED_TRACE(device->info().id);
    Detector detector(model, device, {.precision = Precision::f32}, options);
    check(detector);
  }
}

void expect_one_box(const Network& network, const DetectionRow& expected) {
  for_each_detector(network, {.confidence = 0.25}, [&](Detector& detector) {
    const std::vector<Detection> found = detector.detect(Image(64, 32));
    ASSERT_EQ(found.size(), 1);
    EXPECT_THAT(row_of(found[0]), Pointwise(FloatEq(), expected));
  });
}

void expect_error(const Network& network, const std::string& cause) {
  for_each_detector(network, {}, [&](Detector& detector) {
    EXPECT_THAT(error_of([&] { detector.detect(Image(64, 32)); }), HasSubstr("test.afe: " + cause));
  });
}

std::vector<float> scores_in(Detector& detector, const Image& image) {
  std::vector<float> scores;
  for (const Detection& detection : detector.detect(image)) scores.push_back(detection.score);
  return scores;
}

Image grey(int width, int height, uint8_t level, const PixelLender& lend = {}) {
  Image image(width, height, lend);
  std::ranges::fill(image.bytes(), level);
  return image;
}

TEST(Heads, ReadYoloV8WithTwoClassesAndOnlyTheFirstImage) {
  Tensor output = with_row(zeros({2, 6, 42}), 7, 42, {20, 10, 8, 4, 0.3, 0.6});
  output = with_row(output, 8, 42, {40, 10, 8, 4, 0.25, 0});
  output = with_row(output, 6 * 42, 42, {50, 10, 8, 4, 0.9, 0});
  expect_one_box(giving({output}), {16, 8, 24, 12, 0.6, 1});
}

TEST(Heads, ReadYoloV5) {
  const Tensor output = with_row(zeros({1, 126, 7}), 0, 1, {20, 10, 8, 4, 0.4, 0.5, 0.6});
  expect_one_box(giving({with_row(output, 70, 1, {20, 10, 8, 4, 0.5, 0.8, 0.6}), zeros({1, 3, 4, 8, 7})}),
                 {16, 8, 24, 12, 0.4, 0});
}

TEST(Heads, ReadYolox) {
  const int row = 32 + 6;  // Column 2 of row 1 at stride 16.
  expect_one_box(giving({with_row(zeros({1, 42, 7}), row * 7, 1, {0.5, 0.25, 0, 0, 0.5, 0.1, 0.8})}),
                 {32, 12, 48, 28, 0.4, 1});
  expect_error(giving({with_row(zeros({1, 42, 7}), 41 * 7, 1, {48, 20, 30, 30, 0.9, 0.9})}),
               "the output has YOLOX's shape but its boxes are already decoded");
}

TEST(Heads, ReadDetr) {
  Tensor logits = zeros({1, 2, 92});
  logits.values<float>()[91] = logits.values<float>()[92 + 91] = logits.values<float>()[92 + 47] = 1000;
  const Tensor boxes = with_row(zeros({1, 2, 4}), 4, 1, {0.5, 0.5, 0.25, 0.5});
  expect_one_box(giving({logits, boxes}), {24, 8, 40, 24, 0.5, 47});
  expect_error(giving({with_row(logits, 3, 1, {NAN}), boxes}), "the model's output holds NaN");
}

TEST(Heads, ReadEndToEndYolo) {
  const Tensor output = with_row(zeros({1, 300, 6}), 6, 1, {1, 2, 30, 20, 0.5, 16});
  expect_one_box(giving({output}, kEndToEnd), {1, 2, 30, 20, 0.5, 16});
  expect_one_box(giving({output}, {{"args", "{'batch': 1, 'nms': True}"}}), {1, 2, 30, 20, 0.5, 16});
  expect_error(giving({with_row(output, 11, 1, {80})}, kEndToEnd),
               "the output holds class 80, but there are 80 labels");
  expect_error(giving({with_row(output, 11, 1, {NAN})}, kEndToEnd), "the output holds class -1");
}

TEST(Detector, ReportsNanAndImplausibleScores) {
  const auto yolo_v8 = [](const std::vector<float>& column) {
    return giving({with_row(zeros({1, 7, 42}), 9, 42, column)});
  };
  expect_error(yolo_v8({20, 10, 8, 4, NAN, NAN, NAN}), "the model's output holds NaN");
  expect_error(yolo_v8({20, 10, 8, 4, 0.1, NAN, 0.1}), "the model's output holds NaN");
  expect_error(yolo_v8({20, NAN, 8, 4, 0.9, 0, 0}), "the model's output holds NaN");
  expect_error(yolo_v8({20, 10, 8, 4, 0.9, 312.5, 0}), "the output holds a score of 312.5");
  expect_error(giving({with_row(zeros({1, 126, 7}), 11, 1, {NAN})}), "the model's output holds NaN");
}

TEST(Detector, SuppressesWithinAClassUnlessAgnostic) {
  const Network network = giving({Tensor::from_floats({1, 4, 6}, {0, 0, 10, 10, 0.5, 0, 0, 0, 10, 8, 0.9, 0,  //
                                                                  0, 0, 10, 9,  0.7, 1, 0, 0, 10, 4, 0.6, 0})},
                                 kEndToEnd);
  for_each_detector(network, {.iou = 0.5}, [](Detector& detector) {
    EXPECT_THAT(scores_in(detector, Image(64, 32)), ElementsAre(0.9F, 0.7F, 0.6F));  // An overlap of exactly 0.5 stays.
  });
  for_each_detector(network, {.iou = 0.5, .agnostic_nms = true}, [](Detector& detector) {
    EXPECT_THAT(scores_in(detector, Image(64, 32)), ElementsAre(0.9F, 0.6F));
  });
  for_each_detector(giving({with_row(zeros({1, 400, 6}), 4, 6, std::vector(400, 0.5F))}, kEndToEnd), {},
                    [](Detector& detector) { EXPECT_EQ(detector.detect(Image(64, 32)).size(), 300); });
}

/// Of two boxes that score 0.4 and 0.8, it gives only those that score above the brightest of its input.
Network segmented_network() {
  Network network = giving({Tensor::from_floats({1, 2, 6}, {0, 0, 9, 9, 0.4, 0, 0, 0, 9, 9, 0.8, 1})}, kEndToEnd);
  network.constants["scores"] = Tensor::from_floats({2}, {0.4, 0.8});
  network.layers = {{"brightest", "ReduceMax", 17, {"image"}, {"level"}, {{"keepdims", int64_t{0}}}},
                    {"compare", "Greater", 17, {"scores", "level"}, {"mask"}},
                    {"select", "Compress", 17, {"known output0", "mask"}, {"output0"}, {{"axis", int64_t{1}}}}};
  return network;
}

TEST(Detector, FollowsTheOutputsOfASegmentedModel) {
  for_each_detector(segmented_network(), {}, [](Detector& detector) {
    for (int turn = 0; turn < 2; ++turn) {
      EXPECT_THAT(scores_in(detector, grey(64, 32, 10)), ElementsAre(0.8F, 0.4F));
      EXPECT_THAT(scores_in(detector, grey(640, 320, 250)), IsEmpty());
      EXPECT_THAT(scores_in(detector, grey(2, 1, 150)), ElementsAre(0.8F));
    }
  });
}

TEST(Detector, AllocatesNothingForFramesThatFit) {
  for_each_detector(giving({with_row(zeros({1, 6, 42}), 7, 42, {20, 10, 8, 4, 0.3, 0.6})}), {}, [](Detector& detector) {
    const PixelLender memory = detector.frame_memory();
    detector.detect(grey(300, 200, 0, memory));
    const int64_t before = allocations();
    size_t found = 0;
    for (int side = 1; side < 240; side += 17) found += detector.detect(grey(side, 240 - side, 0, memory)).size();
    EXPECT_EQ(allocations() - before, 0);
    EXPECT_EQ(found, 15);
  });
}

TEST(Detector, LendsOneBufferToEveryDecoder) {
  for_each_detector(giving({zeros({1, 6, 42})}), {}, [](Detector& detector) {
    const uint8_t* buffer = grey(99, 99, 0, detector.frame_memory()).row(0);
    for (const std::string name : {"cmyk.jpg", "turned.jpg", "turned.png", "alpha.webp", "animated.webp"}) {
      grey(99, 99, 77, detector.frame_memory());
      const Image image = read_image("tests/vision/images/" + name, detector.frame_memory());
      EXPECT_EQ(image.row(0), buffer) << name;
      EXPECT_EQ(image, read_image("tests/vision/images/" + name)) << name;
    }
  });
}

}  // namespace
}  // namespace anyfer::testing
