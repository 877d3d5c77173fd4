// From an image to a model's input, and from its outputs to labelled, painted boxes.

#include <gmock/gmock.h>

#include <random>

#include "graph/graph.hpp"
#include "pipeline/outputs/mask_forms.hpp"
#include "support/framing.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"
#include "vision/labels.hpp"
#include "vision/letterbox.hpp"
#include "vision/paint.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Corners = std::array<float, 4>;

Corners corners(const Box& box) { return {box.x1, box.y1, box.x2, box.y2}; }

TEST(Letterbox, PutsTheOddPixelLastAndRoundsHalfToEven) {
  const ImagePlacement placement = place({1280, 722}, {640, 640}, {});
  EXPECT_EQ(placement.scaled, (Size{640, 361}));
  EXPECT_EQ(placement.top, 139);
  EXPECT_EQ(place({1280, 721}, {640, 640}, {}).scaled.height, 360);
  EXPECT_EQ(place({1280, 723}, {640, 640}, {}).scaled.height, 362);
  EXPECT_EQ(place({1280, 723}, {640, 640}, {.rounding = SideRounding::down}).scaled.height, 361);
  EXPECT_EQ(place({9000, 1}, {640, 640}, {}).scaled, (Size{640, 1}));
  EXPECT_EQ(corners(placement.to_image({-5, 149, 100, 600})), (Corners{0, 20, 200, 722}));
}

TEST(Letterbox, PadsReordersAndNormalises) {
  const Tensor frame = Tensor::from_ints({6}, {10, 20, 30, 40, 50, 60}).converted(DType::u8);
  const Tensor framing = tensor_of({1, 2, 1, 2, 0, 0});
  const Letterbox op{
      .height = 2, .width = 2, .pad_value = 2, .is_bgr = true, .mean = {0, 0, 2}, .deviation = {1, 2, 4}};
  EXPECT_THAT(run_reference(op, {frame, framing}, {DType::f32, {1, 3, 2, 2}}).to_floats(),
              ElementsAre(30, 2, 60, 2, 10, 1, 25, 1, 2, 0, 9.5, 0));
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

TEST(Labels, AreRefusedInAnotherEncoding) {
  const Scratch scratch;
  EXPECT_THAT(error_of([&] { read_labels(scratch.write("latin.txt", "caf\xE9\n")); }),
              HasSubstr("latin.txt: not UTF-8"));
}

TEST(Labels, AreReadFromYamlAndJson) {
  const Scratch scratch;
  for (const auto& [name, file] : {std::pair{"data.yaml", "nc: 2\nnames:\n  1: hot dog\n  0: cat\n"},
                                   {"data.YML", "names: [cat, 'hot dog']"},
                                   {"list.json", R"(["cat", "hot dog"])"},
                                   {"config.json", R"({"x": 1, "id2label": {"0": "cat", "1": "hot dog"}})"}}) {
    EXPECT_THAT(read_labels(scratch.write(name, file)), ElementsAre("cat", "hot dog"));
  }
  EXPECT_THAT(read_labels(scratch.write("odd.json", R"(["hot\ndog", ""])")), ElementsAre("hot dog", "1"));
  EXPECT_THAT(error_of([&] { read_labels(scratch.write("x.yaml", "val: images")); }),
              HasSubstr("holds no class names"));
}

TEST(Masks, RunLengthsAreThoseOfPycocotools) {
  EXPECT_EQ(run_lengths({1, 0, 2, 3, {true, true, false, true, true, false}}, {4, 3}), R"(31123)");
  EXPECT_EQ(run_lengths({10, 20, 2, 40, std::vector(80, true)}, {50, 100}), R"(lo0X1l10Tf3)");
}

TEST(Masks, TheOutlineEnclosesTheLargestPart) {
  std::mt19937 random(1);
  for (int turn = 0; turn < 50; ++turn) {
    // Bars of any heights that stand on one line, and a pixel apart from them.
    Mask mask{3, 5, 10, 8, std::vector<bool>(80)};
    mask.bits[9] = true;
    int area = 0;
    for (int x = 0; x < 8; ++x) {
      for (int y = static_cast<int>(random() % 8); y < 8; ++y, ++area) mask.bits[y * 10 + x] = true;
    }
    const std::vector<Point> outline = outline_of(mask);
    float enclosed = 0;
    for (size_t i = 0; i < outline.size(); ++i)
      enclosed += outline[i].x * (outline[(i + 1) % outline.size()].y - outline[i].y);
    EXPECT_EQ(enclosed, area);
  }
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
  paint(image, {Object{{{20, 40, 180, 100}, 0, 0.5}}}, {"cup"});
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

TEST(Paint, ShowsMasksKeypointsAndCornersAlsoAtTheEdges) {
  Object object{{{0, 0, 100, 100}, 0, 0.5}};
  const auto is_painted = [&](int x, int y) {
    Image image(100, 100);
    paint(image, {object}, {"x"});
    return image.pixel(x, y)[2] > 0;
  };
  EXPECT_FALSE(is_painted(95, 95) || is_painted(30, 60) || is_painted(50, 80));
  object.mask = {90, 90, 10, 10, std::vector(100, true)};
  object.keypoints = {{{30, 60}}, {{100, 100}}};
  EXPECT_TRUE(is_painted(95, 95) && is_painted(30, 60));
  object.corners = {{-20, 80}, {120, 80}, {120, 1e9}, {-20, 120}};
  EXPECT_TRUE(is_painted(50, 80));
}

TEST(Paint, StaysInsideATinyImage) {
  Image image(1, 1);
  paint(image, {Object{{{0, 0, 1, 1}, 0, 1}}}, {"\xFF 猫" + std::string(5000, 'x')});
  EXPECT_THAT(image.bytes(), ElementsAre(0, 90, 255));
}

}  // namespace
}  // namespace anyfer::testing
