// Raw heads of which the corpus has no model. Each has one object, in the third cell of the second row at stride 8.

#include "support/tensors.hpp"
#include "vision/fixed_outputs.hpp"

namespace anyfer::testing {
namespace {

constexpr int64_t kObjectCell = 8 + 2;

/// [1, count, columns], with the same row everywhere.
Tensor repeated_rows(int64_t count, const std::vector<float>& row) {
  Tensor rows = zeros({1, count, std::ssize(row)});
  for (int64_t index = 0; index < count; ++index) with_row(rows, index * std::ssize(row), 1, row);
  return rows;
}

/// `scores`, and for each side a distribution over 8 bins that is all in bin 1.
std::vector<float> one_stride_each_way(std::vector<float> scores = {}) {
  for (int bin = 0; bin < 4 * 8; ++bin) scores.push_back(bin % 8 == 1 ? 30 : -1);
  return scores;
}

std::string refusal_of_dense(const Network& network) {
  return error_of([&] { for_each_detector(network, {}, [](Detector&) {}); });
}

TEST(DenseHeads, ScrfdHasDistancesFromTheCornerOfACellForTwoAnchors) {
  std::vector<Tensor> outputs;
  for (const int64_t boxes : {64, 16, 4}) {
    outputs.push_back(zeros({1, boxes, 1}));
    outputs.push_back(repeated_rows(boxes, {1, 0.5, 2, 1}));
  }
  outputs[0].values<float>()[2 * kObjectCell + 1] = 0.9;
  expect_one_box(giving(outputs), {8, 4, 32, 16, 0.9, 0});
}

TEST(DenseHeads, NanoDetMeasuresFromTheCentreOfACell) {
  std::vector<Tensor> outputs;
  for (const int64_t cells : {32, 8, 2}) {
    outputs.push_back(repeated_rows(cells, one_stride_each_way()));
    outputs.push_back(zeros({1, cells, 32}));  // As many classes as a box has numbers.
  }
  outputs[1].values<float>()[32 * kObjectCell + 5] = 0.8;
  expect_one_box(giving(outputs), {12, 4, 28, 20, 0.8, 5});

  outputs.insert(outputs.end(), {repeated_rows(1, one_stride_each_way()), zeros({1, 1, 32})});
  Network four_levels = giving(outputs);
  EXPECT_THAT(refusal_of_dense(four_levels), ::testing::HasSubstr("give --head picodet or nanodet or nanodet-plus"));
  expect_one_box(four_levels, {8, 0, 24, 16, 0.8, 5}, {.head = "nanodet-plus"});
  four_levels.outputs[0].name = four_levels.layers[0].outputs[0] = "transpose_0.tmp_0";
  for_each_detector(four_levels, {},
                    [](Detector& detector) { EXPECT_EQ(detector.recognition().head.name, "picodet"); });
}

TEST(DenseHeads, NanoDetPlusMeasuresFromTheCornerOfACell) {
  Tensor rows = repeated_rows(32 + 8 + 2 + 1, one_stride_each_way({0, 0, 0}));
  rows.values<float>()[35 * kObjectCell + 2] = 0.8;
  expect_one_box(giving({rows}), {8, 0, 24, 16, 0.8, 2});
}

TEST(DenseHeads, NanoDetReportsABoxForEachOfItsClasses) {
  Tensor rows = repeated_rows(32 + 8 + 2 + 1, one_stride_each_way({0, 0, 0}));
  for_each_detector(giving({with_row(rows, 35 * kObjectCell, 1, {0.6, 0, 0.8})}), {}, [](Detector& detector) {
    const std::vector<Detection> found = detector.detect(Image(64, 32));
    ASSERT_EQ(found.size(), 2);
    EXPECT_THAT(row_of(found[1]), ::testing::Pointwise(::testing::FloatNear(1e-5), DetectionRow{8, 0, 24, 16, 0.6, 0}));
  });
}

TEST(DenseHeads, ADecodedYoloV5FaceKeepsItsPixels) {
  std::vector<float> rows;
  for (const int stride : {8, 16, 32}) {
    const int columns = 64 / stride, cells = columns * (32 / stride);
    for (int box = 0; box < 3 * cells; ++box) {
      const int line = box % cells / columns;
      const float x = (box % columns + 0.5F) * stride, y = (line + 0.5F) * stride;
      rows.insert(rows.end(), {x, y, 6, 8, 0, x - 1, y - 2, x + 1, y - 2, x, y, x - 1, y + 2, x + 1, y + 2, 1});
    }
  }
  rows[16 * kObjectCell + 4] = 0.9;
  const Network network = giving({Tensor::from_floats({1, 3 * 42, 16}, rows)});
  expect_one_box(network, {17, 8, 23, 16, 0.9, 0});
  for_each_detector(network, {}, [](Detector& detector) {
    const Keypoint mouth = objects_in(Image(64, 32), detector).at(0).keypoints.at(4);
    EXPECT_EQ(std::pair(mouth.x, mouth.y), std::pair(21.F, 14.F));
  });
}

/// The raw maps of a YOLO with three anchors and one class, in whose rows `rest` follows the class.
Network raw_yolo_ending_in(const std::vector<float>& rest, float class_logit = 20) {
  std::vector<float> row{0, 0, 0, 0, -20, class_logit};
  row.insert(row.end(), rest.begin(), rest.end());
  std::vector<Tensor> maps;
  for (const int64_t stride : {8, 16, 32}) {
    const Shape shape{1, 3, 32 / stride, 64 / stride, std::ssize(row)};
    maps.push_back(repeated_rows(3 * shape[2] * shape[3], row).reshaped(shape));
  }
  maps[0].values<float>()[row.size() * kObjectCell + 4] = 20;
  // A negative number shows that the boxes are logits. Trained models also have some sizes at the end of their range.
  with_row(maps[1], 0, 1, {-1, 0, 0, 10});
  return giving(maps);
}

void expect_last_point(const Network& network, const DetectorOptions& options, const std::array<float, 3>& expected) {
  for_each_detector(network, options, [&](Detector& detector) {
    const Keypoint point = objects_in(Image(64, 32), detector).at(0).keypoints.back();
    EXPECT_THAT((std::array{point.x, point.y, point.score}),
                ::testing::Pointwise(::testing::FloatNear(1e-5), expected));
  });
}

TEST(DenseHeads, YoloV7FaceHasScoredPointsInStrides) {
  const Network network = raw_yolo_ending_in({0, 0, 3, 1, 0, 3, 0.5, 0.5, 3, 0, 1, 3, 1, 1, 0});
  expect_one_box(network, {18, 9.5, 22, 14.5, 1, 0});
  expect_last_point(network, {}, {28, 20, 0.5});
}

TEST(DenseHeads, ARawYoloV7ScoresItsOnlyClassByTheObjectness) {
  const auto expect_score = [](const Network& network, const DetectorOptions& options, float expected) {
    for_each_detector(network, options, [&](Detector& detector) {
      EXPECT_NEAR(detector.detect(Image(64, 32)).at(0).score, expected, 1e-5);
    });
  };
  constexpr float kSigmoidOfOne = 0.731059F;
  expect_score(raw_yolo_ending_in({}, -1), {.confidence = 0.1, .head = "yolov5-undecoded"}, 1 - kSigmoidOfOne);
  expect_score(raw_yolo_ending_in({}, -1), {.head = "yolov7-undecoded"}, 1);
  expect_score(raw_yolo_ending_in({}, -0.1), {.head = "yolov5-undecoded"}, 1);
  expect_score(raw_yolo_ending_in({-5}, 1), {.head = "yolov7-undecoded"}, kSigmoidOfOne);
  expect_score(raw_yolo_ending_in({0, 0, 3}, -1),
               {.confidence = 0.1, .head = "yolov7-undecoded", .keypoint_shape = std::array{1, 3}}, 1 - kSigmoidOfOne);
}

TEST(DenseHeads, SixteenClassesAreNotTakenForScoredFacePoints) {
  EXPECT_THAT(refusal_of_dense(raw_yolo_ending_in({-5, -5, -3, -4, -5, -3, -4.5, -4.5, -3, -5, -4, -3, -4, -4, -3})),
              ::testing::HasSubstr("give --head yolov5-undecoded"));
}

TEST(DenseHeads, ARawYoloWithAnchorsTakesStatedKeyPoints) {
  expect_last_point(raw_yolo_ending_in({0, 0, 3, 1, 1, 0}),
                    {.head = "yolov7-undecoded", .keypoint_shape = std::array{2, 3}}, {28, 20, 0.5});
}

}  // namespace
}  // namespace anyfer::testing
