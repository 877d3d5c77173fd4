// From an image to a model's input, and from its outputs to labelled, painted boxes.

#include <gmock/gmock.h>

#include "support/scratch.hpp"
#include "support/tensors.hpp"
#include "vision/heads/head.hpp"
#include "vision/labels.hpp"
#include "vision/nms.hpp"
#include "vision/paint.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Corners = std::array<float, 4>;

Corners corners(const Box& box) { return {box.x1, box.y1, box.x2, box.y2}; }

TEST(Letterbox, PutsTheOddPixelLastAndRoundsHalfToEven) {
  const Placement placement = place({1280, 722}, {640, 640}, {});
  EXPECT_EQ(placement.scaled, (Size{640, 361}));
  EXPECT_EQ(placement.top, 139);
  EXPECT_EQ(place({1280, 721}, {640, 640}, {}).scaled.height, 360);
  EXPECT_EQ(place({1280, 723}, {640, 640}, {}).scaled.height, 362);
  EXPECT_EQ(place({1280, 723}, {640, 640}, {.truncates_sides = true}).scaled.height, 361);
  EXPECT_EQ(place({9000, 1}, {640, 640}, {}).scaled, (Size{640, 1}));
  EXPECT_EQ(corners(placement.to_image({-5, 149, 100, 600})), (Corners{0, 20, 200, 722}));
}

TEST(Letterbox, PadsReordersAndNormalises) {
  Image image(1, 2);
  std::ranges::copy(std::array{10, 20, 30, 40, 50, 60}, image.row(0));
  for (const DType dtype : {DType::f32, DType::f16}) {
    Tensor input({dtype, {1, 3, 2, 2}});
    letterbox(image, {.fit = Fit::corner, .pad_value = 2, .is_bgr = true, .mean = {0, 0, 2}, .deviation = {1, 2, 4}},
              input);
    EXPECT_THAT(input.to_floats(), ElementsAre(30, 2, 60, 2, 10, 1, 25, 1, 2, 0, 9.5, 0));
  }
}

TEST(Nms, SuppressesWithinAClassUnlessAgnostic) {
  const std::vector<Detection> candidates{
      {{0, 0, 10, 10}, 0, 0.5}, {{0, 0, 10, 8}, 0, 0.9}, {{0, 0, 10, 9}, 1, 0.7}, {{0, 0, 10, 4}, 0, 0.6}};
  const auto kept = [&](bool agnostic) {
    std::vector<float> scores;
    for (const Detection& detection : suppress_overlaps(candidates, 0.5, agnostic)) scores.push_back(detection.score);
    return scores;
  };
  EXPECT_THAT(kept(false), ElementsAre(0.9F, 0.7F, 0.6F));  // An overlap of exactly 0.5 stays.
  EXPECT_THAT(kept(true), ElementsAre(0.9F, 0.6F));
  EXPECT_EQ(suppress_overlaps(std::vector(400, candidates[0]), 1, false).size(), kMaxDetections);
}

/// A 64x32 input has 32 + 8 + 2 cells.
Head head_for(const std::vector<Shape>& shapes, const std::map<std::string, std::string>& metadata = {}) {
  Signature signature{.input = {64, 32}, .metadata = metadata};
  for (const Shape& shape : shapes) signature.outputs.push_back({"output", {DType::f32, shape}});
  return recognise_head(signature);
}

void set_row(Tensor& output, int64_t first, int64_t stride, const std::vector<float>& row) {
  for (size_t i = 0; i < row.size(); ++i) output.values<float>()[first + i * stride] = row[i];
}

void expect_one_box(const std::vector<Tensor>& outputs, const std::string& family, const Detection& expected) {
  std::vector<Shape> shapes(outputs.size());
  std::ranges::transform(outputs, shapes.begin(), &Tensor::shape);
  const Head head = head_for(shapes);
  EXPECT_EQ(head.family, family);
  const std::vector<Detection> found = head.decode(outputs, 0.25);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(corners(found[0].box), corners(expected.box));
  EXPECT_EQ(found[0].class_index, expected.class_index);
  EXPECT_FLOAT_EQ(found[0].score, expected.score);
}

TEST(Heads, ReadYoloV8WithTwoClasses) {
  Tensor output({DType::f32, {1, 6, 42}});
  set_row(output, 7, 42, {20, 10, 8, 4, 0.3, 0.6});
  set_row(output, 8, 42, {20, 10, 8, 4, 0.25, 0});
  expect_one_box({output}, "YOLOv8/11", {{16, 8, 24, 12}, 1, 0.6});
}

TEST(Heads, ReadYoloV5) {
  Tensor output({DType::f32, {1, 126, 7}});
  set_row(output, 0, 1, {20, 10, 8, 4, 0.4, 0.5, 0.6});
  set_row(output, 70, 1, {20, 10, 8, 4, 0.5, 0.8, 0.6});
  expect_one_box({output}, "YOLOv5", {{16, 8, 24, 12}, 0, 0.4});
}

TEST(Heads, ReadYolox) {
  Tensor output({DType::f32, {1, 42, 7}});
  set_row(output, (32 + 6) * 7, 1, {0.5, 0.25, 0, 0, 0.5, 0.1, 0.8});  // Column 2 of row 1 at stride 16.
  expect_one_box({output}, "YOLOX", {{32, 12, 48, 28}, 1, 0.4});
}

TEST(Heads, ReadDetr) {
  Tensor logits({DType::f32, {1, 2, 92}}), boxes({DType::f32, {1, 2, 4}});
  logits.values<float>()[91] = logits.values<float>()[92 + 91] = logits.values<float>()[92 + 47] = 1000;
  set_row(boxes, 4, 1, {0.5, 0.5, 0.25, 0.5});
  expect_one_box({logits, boxes}, "DETR", {{24, 8, 40, 24}, 47, 0.5});
}

TEST(Heads, ReadEndToEndYolo) {
  Tensor output({DType::f32, {1, 300, 6}});
  set_row(output, 6, 1, {1, 2, 30, 20, 0.5, 16});
  for (const auto& [key, value] : {std::pair{"end2end", "True"}, {"args", "{'batch': 1, 'nms': True}"}}) {
    const std::vector<Detection> found = head_for({output.shape()}, {{key, value}}).decode({&output, 1}, 0.25);
    ASSERT_EQ(found.size(), 1);
    EXPECT_EQ(corners(found[0].box), (Corners{1, 2, 30, 20}));
    EXPECT_EQ(found[0].class_index, 16);
  }
  set_row(output, 11, 1, {80});
  EXPECT_THAT(error_of([&] { head_for({output.shape()}, {{"end2end", "True"}}).decode({&output, 1}, 0.25); }),
              HasSubstr("class 80, but there are 80 labels"));
}

TEST(Heads, RefuseWhatTheyWouldMisread) {
  EXPECT_THAT(error_of([] { head_for({{1, 1000}}); }), HasSubstr("its outputs are [1, 1000]"));
  EXPECT_THAT(error_of([] { head_for({{1, 56, 42}}, {{"task", "pose"}}); }), HasSubstr("task is 'pose'"));
  EXPECT_THAT(error_of([] { head_for({{1, 300, 6}}, {{"end2end", "True"}, {"head", "RTDETRDecoder"}}); }),
              HasSubstr("end-to-end"));
  EXPECT_THAT(error_of([] { head_for({{1, 300, 80}, {1, 300, 4}}); }), HasSubstr("RT-DETR"));
}

TEST(Labels, AreTheSameHoweverTheFileWasSaved) {
  const Scratch scratch;
  for (const char* file : {"cat\nhot dog",
                           "\xEF\xBB\xBF"
                           "cat\r\nhot dog\r\n",
                           "\n cat \n\n\thot dog\n\n", "cat\rhot dog\r"}) {
    EXPECT_THAT(read_labels(scratch.write("labels.txt", file)), ElementsAre("cat", "hot dog"));
  }
  const std::string wide = scratch.write("wide.txt", {"\xFF\xFEx\0", 4});
  EXPECT_THAT(error_of([&] { read_labels(wide); }), HasSubstr("UTF-16"));
}

TEST(Labels, AreReadFromPythonLiterals) {
  EXPECT_THAT(parse_names(R"({1: "potter's wheel", 0: 'a, b: \'c\'', 2: 'caf\xe9'})"),
              ElementsAre("a, b: 'c'", "potter's wheel", "café"));
  EXPECT_THAT(parse_names("['cat', 'dog',]"), ElementsAre("cat", "dog"));
  EXPECT_EQ(error_of([] { parse_names("{0: 'cat', 2: 'dog'}"); }), "class 1 has no name");
  EXPECT_EQ(error_of([] { parse_names("{0: 'cat"); }), "a string has no end");
}

TEST(Paint, DrawsAnOutlineAndALetteredTag) {
  Image image(200, 120);
  paint(image, std::vector<Detection>{{{20, 40, 180, 100}, 0, 0.5}}, {"cup"});
  const auto count_pixels = [&](int top, int bottom, std::array<uint8_t, 3> colour) {
    int count = 0;
    for (int y = top; y < bottom; ++y) {
      for (int x = 0; x < image.width(); ++x) count += std::equal(colour.begin(), colour.end(), image.pixel(x, y));
    }
    return count;
  };
  EXPECT_EQ(count_pixels(40, 120, {0, 90, 255}), 160 * 60 - 156 * 56);
  EXPECT_GT(count_pixels(0, 40, {0, 90, 255}), 500);
  EXPECT_GT(count_pixels(0, 40, {255, 255, 255}), 10);
}

TEST(Paint, StaysInsideATinyImage) {
  Image image(1, 1);
  paint(image, std::vector<Detection>{{{0, 0, 1, 1}, 0, 1}}, {"\xFF 猫" + std::string(5000, 'x')});
  EXPECT_THAT(image.bytes(), ElementsAre(0, 90, 255));
}

}  // namespace
}  // namespace anyfer::testing
