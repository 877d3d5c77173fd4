// How each family is recognised and read. tools/compare holds the comparisons with the families' own tools.

#include <cmath>
#include <numbers>

#include "fixed_outputs.hpp"
#include "vision/heads/grid.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

/// In an image of twice the input's size.
void for_each_result(const Network& network, const DetectorOptions& options,
                     const std::function<void(const Objects&)>& check) {
  for_each_detector(network, options, [&](Detector& detector) { check(objects_in(Image(128, 64), detector)); });
}

/// The head's name, or why there is none.
std::string head_for(const std::vector<Shape>& shapes, const Metadata& metadata = {},
                     const DetectorOptions& options = {}) {
  Signature signature{{64, 32}, {}, metadata, options, std::vector<bool>(shapes.size())};
  for (const Shape& shape : shapes) signature.outputs.push_back({"output", {DType::f32, shape}});
  signature.sample = [&](size_t output) { return zeros(shapes[output]); };
  signature.count_classes = [] { return 0; };
  try {
    return recognise_head(signature).name;
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Heads, GoByMetadataBeforeShapes) {
  EXPECT_EQ(head_for({{1, 126, 6}}), "yolov5");
  EXPECT_EQ(head_for({{1, 126, 6}}, kEndToEnd), "end-to-end");
  EXPECT_EQ(head_for({{1, 126, 6}}, {{"end2end", "True"}, {"head", "RTDETRDecoder"}}), "ultralytics-rt-detr");
  EXPECT_EQ(head_for({{1, 7}}, {{"task", "classify"}}), "classifier");
  EXPECT_EQ(head_for({{0, 7}}), "yolov7-nms");
  EXPECT_EQ(head_for({{1, 300, 80}, {1, 300, 4}}), "rt-detr");
  EXPECT_EQ(head_for({{1, 300, 4}, {1, 300, 91}}), "rf-detr");
  EXPECT_EQ(head_for({{1, 100, 3}, {1, 100, 4}}, {}, {.labels = Labels{"a", "b"}}), "detr");
}

TEST(Heads, NameTheOptionThatSettlesADoubt) {
  EXPECT_THAT(head_for({{1, 1000}}), HasSubstr("--head classifier"));
  EXPECT_THAT(head_for({{1, 300, 6}}), ::testing::EndsWith("give --head end-to-end"));
  EXPECT_THAT(head_for({{1, 56, 42}}, {{"task", "pose"}}), HasSubstr("--keypoints"));
  EXPECT_THAT(head_for({{1, 300, 5}, {1, 300, 4}}), HasSubstr("--head detr, rt-detr"));
  EXPECT_THAT(head_for({{1, 8732, 21}, {1, 8732, 4}}), HasSubstr("--head ssd or ssd-tf"));
  EXPECT_THAT(head_for({{1, 8732, 21}, {1, 8732, 4}}, {}, {.head = "ssd"}),
              HasSubstr("8732 anchors: give them with --anchors"));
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

/// A decoded YOLO with three anchors, in whose every row the scores of the classes are these. One has an object.
Network anchored_yolo_scoring(const std::vector<float>& classes) {
  std::vector<float> rows;
  for (const int stride : {8, 16, 32}) {
    const int columns = 64 / stride, cells = columns * (32 / stride);
    for (int box = 0; box < 3 * cells; ++box) {
      const int line = box % cells / columns;
      rows.insert(rows.end(), {(box % columns + 0.5F) * stride, (line + 0.5F) * stride, 6, 8, rows.empty() ? 0.8F : 0});
      rows.insert(rows.end(), classes.begin(), classes.end());
    }
  }
  return giving({Tensor::from_floats({1, 126, 5 + std::ssize(classes)}, rows)});
}

TEST(Heads, YoloV7ScoresItsOnlyClassByTheObjectness) {
  expect_one_box(anchored_yolo_scoring({0.9}), {1, 0, 7, 8, 0.72, 0});
  expect_one_box(anchored_yolo_scoring({0.9}), {1, 0, 7, 8, 0.8, 0}, {.head = "yolov7"});
  expect_one_box(anchored_yolo_scoring({0.1, 0.9}), {1, 0, 7, 8, 0.72, 1}, {.head = "yolov7"});
}

TEST(Heads, TheLayersThatDecodeABoxTellYoloV7FromYoloV5) {
  for (const auto& [squared, score] : {std::pair{"sizes", 0.8F}, std::pair{"doubled", 0.72F}}) {
    Network network = anchored_yolo_scoring({0.9});
    network.constants.insert({{"logits", zeros({4})}, {"2", Tensor::from_floats({}, {2})}});
    network.layers.insert(network.layers.end(), {{"", "Sigmoid", 17, {"logits"}, {"all"}},
                                                 {"", "Split", 17, {"all"}, {"centres", "sizes"}},
                                                 {"", "Mul", 17, {"sizes", "2"}, {"doubled"}},
                                                 {"", "Pow", 17, {squared, "2"}, {"squares"}}});
    expect_one_box(network, {1, 0, 7, 8, score, 0});
  }
}

TEST(Heads, AnOnlyClassThatAlwaysScoresOneHalfShowsYoloV7) {
  expect_one_box(anchored_yolo_scoring({0.52}), {1, 0, 7, 8, 0.8, 0});
  expect_one_box(anchored_yolo_scoring({0.5}), {1, 0, 7, 8, 0.4, 0}, {.head = "yolov5"});
  expect_one_box(anchored_yolo_scoring({0.5, 0.45}), {1, 0, 7, 8, 0.4, 0});
}

TEST(Heads, ReadYolox) {
  const int row = 32 + 6;  // Column 2 of row 1 at stride 16.
  expect_one_box(giving({with_row(zeros({1, 42, 7}), row * 7, 1, {0.5, 0.25, 0, 0, 0.5, 0.1, 0.8})}),
                 {32, 12, 48, 28, 0.4, 1});
}

/// [1, 42, columns] with each cell's own box in pixels, and then `rest`.
Tensor at_every_cell(const std::vector<float>& rest) {
  std::vector<float> rows;
  for (const auto& [stride, columns, lines] : find_pyramid({64, 32}, 42)) {
    for (int cell = 0; cell < lines * columns; ++cell) {
      const int line = cell / columns;
      rows.insert(rows.end(), {(cell % columns + 0.5F) * stride, (line + 0.5F) * stride, 1.F * stride, 1.F * stride});
      rows.insert(rows.end(), rest.begin(), rest.end());
    }
  }
  return Tensor::from_floats({1, 42, 4 + std::ssize(rest)}, rows);
}

std::string refusal_of(const Network& network, const DetectorOptions& options = {}) {
  return error_of([&] { for_each_detector(network, options, [](Detector&) {}); });
}

TEST(Heads, GiveAdviceThatWorks) {
  const Network decoded = giving({with_row(at_every_cell({0.001, 0.1, 0.5}), 4, 1, {0.8})});
  EXPECT_THAT(refusal_of(decoded), HasSubstr("give --head yolov5, and for a YOLOX also"));
  expect_one_box(decoded, {0, 0, 8, 8, 0.4, 1}, {.head = "yolov5"});

  const Network pose = giving({with_row(at_every_cell({0.001, 21, 9, 0.5, 30, 11, 0.25}), 4, 1, {0.8})});
  EXPECT_THAT(refusal_of(pose), HasSubstr("give --task pose --keypoints 2,3"));
  expect_one_box(pose, {0, 0, 8, 8, 0.8, 0}, {.task = Task::pose, .keypoint_shape = std::array{2, 3}});

  const Network turned = giving({with_row(at_every_cell({0.001, 0.002, std::numbers::pi_v<float> / 2}), 4, 1, {0.8})});
  EXPECT_THAT(refusal_of(turned), HasSubstr("give --task obb"));
  expect_one_box(turned, {0, 0, 8, 8, 0.8, 0}, {.task = Task::obb});
}

TEST(Heads, RefuseDistancesToTheSidesOfACell) {
  Tensor rows = zeros({1, 42, 7});
  for (int row = 0; row < 42; ++row)
    rows = with_row(rows, 7 * row, 1, {3.F + row % 3, 2.F + row % 5, 4, 5, 0.3, 0.3, 0.3});
  EXPECT_THAT(refusal_of(giving({rows})), HasSubstr("no head reads its outputs"));
}

TEST(Heads, RunNothingWhereMetadataNamesThem) {
  for (const auto& [shape, metadata] : {std::pair<Shape, Metadata>{{1, 6, 42}, {{"task", "detect"}}},
                                        {{1, 300, 6}, {{"end2end", "True"}, {"names", "['cat']"}}}}) {
    // Calling its empty functions would throw.
    EXPECT_NO_THROW(recognise_head({{64, 32}, {{"output", {DType::f32, shape}}}, metadata, {}, {false}}));
  }
}

TEST(Heads, TellADetrWhereItsPaddingIs) {
  // Its box is as wide as the mask's mean, and half as high as the image if the input's right half is zero.
  Network network = giving({with_row(zeros({1, 1, 92}), 3, 1, {99}), zeros({1, 1, 4})});
  network.inputs.push_back({"pixel_mask", {DType::i64, {1, 8, 8}}});
  network.constants.insert({{"half", Tensor::from_floats({1, 1, 1}, {0.5})},
                            {"from", Tensor::from_ints({1}, {32})},
                            {"to", Tensor::from_ints({1}, {64})},
                            {"axis", Tensor::from_ints({1}, {3})}});
  network.layers.pop_back();
  network.layers.insert(
      network.layers.end(),
      {{"a", "Cast", 17, {"pixel_mask"}, {"mask"}, {{"to", int64_t{1}}}},
       {"b", "ReduceMean", 17, {"mask"}, {"width"}},
       {"c", "Slice", 17, {"image", "from", "to", "axis"}, {"right"}},
       {"d", "ReduceL1", 17, {"right"}, {"size"}, {{"keepdims", int64_t{0}}}},
       {"e", "Add", 17, {"half", "size"}, {"height"}},
       {"f", "Concat", 17, {"half", "half", "width", "height"}, {"pred_boxes"}, {{"axis", int64_t{2}}}}});
  network.outputs[1].name = "pred_boxes";
  for_each_detector(network, {}, [](Detector& detector) {
    // A square fills the left half, and boxes are fractions of it.
    EXPECT_THAT(row_of(detector.detect(Image(100, 100)).at(0)),
                ::testing::Pointwise(FloatNear(1e-4), DetectionRow{25, 25, 75, 75, 1, 3}));
  });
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
  expect_error(giving({output}, {{"end2end", "True"}, {"names", "['cat', 'dog']"}}),
               "the output holds class 16, but there are 2 labels");
  expect_error(giving({with_row(output, 11, 1, {NAN})}, kEndToEnd), "the output holds a class that is no whole number");
}

TEST(Heads, ReadFinalRowsWithTheClassBeforeTheScore) {
  expect_one_box(giving({with_row(zeros({1, 300, 6}), 0, 1, {1, 2, 30, 20, 0, 0.5})}), {1, 2, 30, 20, 0.5, 0},
                 {.head = "end-to-end"});
}

TEST(Heads, ReadYoloV7WithItsNms) {
  expect_one_box(giving({Tensor::from_floats({1, 7}, {0, 1, 2, 30, 20, 16, 0.5})}), {1, 2, 30, 20, 0.5, 16},
                 {.head = "yolov7-nms"});
  for (const auto& [first, second, index] : {std::tuple{1.F, 0.F, 0.F}, {0, 1, 0}, {1, 3, 3}, {3, 1, 3}}) {
    expect_one_box(giving({Tensor::from_floats({1, 7}, {0, 1, 2, 30, 20, first, second})}), {1, 2, 30, 20, 1, index},
                   {.head = "yolov7-nms"});
  }
  Network nothing = giving({zeros({0, 7})});
  nothing.inputs[0].type.shape[0] = 1;
  for_each_result(nothing, {}, [](const Objects& objects) { EXPECT_TRUE(objects.empty()); });
}

Network with_names(Network network, const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) network.outputs[i].name = network.layers[i].outputs[0] = names[i];
  return network;
}

TEST(Heads, ReadOnlyAsManyBoxesAsAModelCounts) {
  const Network network =
      giving({Tensor::from_ints({1, 1}, {1}), Tensor::from_floats({1, 2, 4}, {1, 2, 30, 20, 9, 9, 0, 0}),
              Tensor::from_floats({1, 2}, {0.5, 0.9}), Tensor::from_ints({1, 2}, {3, -1})});
  expect_one_box(with_names(network, {"num_dets", "det_boxes", "det_scores", "det_classes"}), {1, 2, 30, 20, 0.5, 3});
  expect_one_box(with_names(network, {"num_dets", "boxes", "scores", "labels"}), {1, 2, 30, 20, 0.5, 3});
}

TEST(Heads, YoloNasGetsAPhotoOf636PixelsWithinIts640) {
  const auto expect_placement = [](Network network, const DetectorOptions& options, Size scaled, int left, int top) {
    network.inputs[0].type.shape = {1, 3, 640, 640};
    for_each_detector(network, options, [&](Detector& detector) {
      const ImagePlacement placement = place({1272, 600}, {640, 640}, detector.recognition().head.convention);
      EXPECT_EQ(std::tuple(placement.scaled, placement.left, placement.top), std::tuple(scaled, left, top));
    });
  };
  const Network counted = giving({Tensor::from_ints({1, 1}, {0}), zeros({1, 2, 4}), zeros({1, 2}), zeros({1, 2})});
  const Network own =
      with_names(counted, {"graph2_num_predictions", "graph2_pred_boxes", "graph2_pred_scores", "graph2_pred_classes"});
  const Network other = with_names(counted, {"num_dets", "boxes", "scores", "labels"});
  expect_placement(own, {}, {636, 300}, 2, 170);
  expect_placement(with_names(giving({zeros({2, 7})}), {"graph2_flat_predictions"}), {}, {636, 300}, 2, 170);
  expect_placement(other, {.head = "yolo-nas"}, {636, 300}, 2, 170);
  expect_placement(other, {}, {640, 302}, 0, 169);
  expect_placement(own, {.head = "counted-boxes"}, {640, 302}, 0, 169);
  expect_placement(own, {.fit = Fit::corner}, {640, 302}, 0, 0);
}

TEST(Heads, ReadPaddlesRowsOnceTheirInputIsNamed) {
  Network network = giving({Tensor::from_floats({1, 6}, {3, 0.5, 1, 2, 30, 20}), Tensor::from_ints({1}, {1})});
  // It divides by its scale factor, and here the last corner also comes from the image's shape.
  network.inputs.push_back({"scale_factor", {DType::f32, {kUnknownDim, 2}}});
  network.inputs.push_back({"im_shape", {DType::f32, {kUnknownDim, 2}}});
  network.constants["start"] = Tensor::from_floats({1, 4}, {3, 0.5, 1, 2});
  network.layers[0] = {"a", "Div", 17, {"im_shape", "scale_factor"}, {"corner"}};
  network.constants["shrinking"] = Tensor::from_floats({2}, {1, 0.25});
  network.layers.push_back({"b", "Mul", 17, {"corner", "shrinking"}, {"end"}});
  network.layers.push_back({"c", "Concat", 17, {"start", "end"}, {"output0"}, {{"axis", int64_t{1}}}});
  expect_one_box(network, {1, 2, 32, 16, 0.5, 3}, {.head = "pp-yoloe"});
  for_each_detector(network, {.head = "pp-yoloe-plus"},
                    [](Detector& detector) { EXPECT_TRUE(detector.recognition().head.convention.is_cubic); });
  EXPECT_THAT(error_of([&] { for_each_detector(network, {}, [](Detector&) {}); }),
              ::testing::EndsWith("give --head pp-yoloe or pp-yoloe-plus"));
}

TEST(Heads, ReadRtDetrInEachOfItsExports) {
  const Tensor box = Tensor::from_floats({1, 1, 4}, {0.5, 0.5, 0.25, 0.5});
  expect_one_box(giving({Tensor::from_floats({1, 1, 2}, {-9, 0}), box}), {24, 8, 40, 24, 0.5, 1}, {.head = "rt-detr"});
  expect_one_box(
      giving({Tensor::from_floats({1, 1, 7}, {0.5, 0.5, 0.25, 0.5, 0.1, 0.1, 0.5})}, {{"description", "RT-DETR-l"}}),
      {24, 8, 40, 24, 0.5, 2});

  // Its authors' export multiplies the boxes by a size that it is given.
  const Network own{.inputs = {{"images", {DType::f32, {1, 3, 32, 64}}}, {"orig_target_sizes", {DType::i64, {1, 2}}}},
                    .outputs = {{"labels", {DType::i64, {1, 1}}},
                                {"boxes", {DType::f32, {1, 1, 4}}},
                                {"scores", {DType::f32, {1, 1}}}},
                    .constants = {{"box", Tensor::from_floats({1, 1, 4}, {0.25, 0.25, 0.5, 0.75})},
                                  {"class", Tensor::from_ints({1, 1}, {3})},
                                  {"score", Tensor::from_floats({1, 1}, {0.5})}},
                    .layers = {{"a", "Cast", 17, {"orig_target_sizes"}, {"size"}, {{"to", int64_t{1}}}},
                               {"b", "Concat", 17, {"size", "size"}, {"sizes"}, {{"axis", int64_t{1}}}},
                               {"c", "Mul", 17, {"box", "sizes"}, {"boxes"}},
                               {"d", "Identity", 17, {"class"}, {"labels"}},
                               {"e", "Identity", 17, {"score"}, {"scores"}}}};
  expect_one_box(own, {16, 8, 32, 24, 0.5, 3});
}

TEST(Heads, ReadSsdWithItsAnchors) {
  const Network network = giving({Tensor::from_floats({1, 1, 4}, {5, 0, 0, 5 * std::numbers::ln2_v<float>}),
                                  Tensor::from_floats({1, 1, 3}, {0, -99, 0})});
  const std::vector<float> anchors{0.5, 0.5, 0.25, 0.25};
  expect_one_box(network, {32, 8, 48, 24, 0.5, 1}, {.head = "ssd", .anchors = anchors});
  expect_one_box(network, {16, 16, 48, 24, 0.5, 1}, {.head = "ssd-tf", .anchors = anchors});
}

TEST(Heads, ReadMasks) {
  // The second map is positive in the left half, and the box straddles the middle.
  Tensor maps = zeros({1, 2, 8, 16});
  for (int i = 0; i < 8 * 16; ++i) maps.values<float>()[8 * 16 + i] = i % 16 < 8 ? 1 : -1;
  const Tensor raw = with_row(zeros({1, 7, 42}), 3, 42, {30, 10, 20, 4, 0.9, 0, 1});
  const Tensor chosen = Tensor::from_floats({1, 1, 8}, {20, 8, 40, 12, 0.9, 0, 0, 1});
  for (const Network& network : {giving({raw, maps}), giving({chosen, maps}, kEndToEnd)}) {
    for_each_result(network, {}, [](const Objects& objects) {
      ASSERT_EQ(objects.size(), 1);
      for (int i = 0; i < 128 * 64; ++i) {
        const int x = i % 128, y = i / 128;
        ASSERT_EQ(objects[0].mask.covers(x, y), x >= 40 && x < 64 && y >= 16 && y < 24) << x << " " << y;
      }
    });
  }
}

TEST(Heads, ReadKeypoints) {
  Tensor output = with_row(zeros({1, 11, 42}), 3, 42, {30, 10, 20, 4, 0.9, 21, 9, 0.5, 70, 11, 0.25});
  output = with_row(output, 4, 42, {31, 10, 20, 4, 0.8});
  for_each_result(giving({output}, {{"task", "pose"}, {"kpt_shape", "[2, 3]"}}), {}, [](const Objects& objects) {
    ASSERT_EQ(objects.size(), 1);
    std::vector<float> numbers;
    for (const Keypoint& point : objects[0].keypoints) numbers.insert(numbers.end(), {point.x, point.y, point.score});
    EXPECT_THAT(numbers, ElementsAre(42, 18, 0.5, 128, 22, 0.25));
  });
  expect_error(giving({output}), "the output holds a score of 70; --task");
}

TEST(Heads, ReadOrientedBoxesAndSuppressThemByTheirAngles) {
  constexpr float kQuarter = std::numbers::pi_v<float> / 2;
  Tensor output = with_row(zeros({1, 6, 42}), 0, 42, {30, 16, 20, 4, 0.9, kQuarter});
  output = with_row(output, 1, 42, {30, 16, 4, 20, 0.8, 0});  // The same box.
  output = with_row(output, 2, 42, {30, 16, 20, 4, 0.7, 0});  // Across it.
  for_each_result(giving({output}, {{"task", "obb"}}), {}, [](const Objects& objects) {
    ASSERT_EQ(objects.size(), 2);
    EXPECT_EQ(objects[1].score, 0.7F);
    EXPECT_THAT(row_of(objects[0]), ::testing::Pointwise(FloatNear(1e-4), DetectionRow{56, 12, 64, 52, 0.9, 0}));
    EXPECT_NEAR(objects[0].corners.at(0).x, 56, 1e-4);
    EXPECT_NEAR(objects[0].corners.at(0).y, 52, 1e-4);
  });
}

/// As torchvision exports a detector: for one image, and with outputs whose length depends on it. The first `count`
/// rows of the given outputs come out, where that is the image's first level.
Network like_torchvision(const std::vector<Tensor>& rows) {
  const auto list = [](const std::vector<int64_t>& values) { return Tensor::from_ints({std::ssize(values)}, values); };
  Network network{.inputs = {{"image", {DType::f32, {3, 32, 64}}}},
                  .constants = {{"levels", Tensor::from_floats({}, {255.5})}, {"zero", list({0})}, {"all", list({-1})}},
                  .layers = {{"flat", "Reshape", 17, {"image", "all"}, {"flat"}},
                             {"first", "Gather", 17, {"flat", "zero"}, {"first"}},
                             {"level", "Mul", 17, {"first", "levels"}, {"level"}},
                             {"count", "Cast", 17, {"level"}, {"count"}, {{"to", int64_t{7}}}}}};
  for (const Tensor& all : rows) {
    const std::string name = std::to_string(network.outputs.size());
    network.constants["all " + name] = all;
    network.layers.push_back({name, "Slice", 17, {"all " + name, "zero", "count"}, {name}});
    network.outputs.push_back({name, all.type()});
  }
  return network;
}

TEST(Heads, ReadTorchvisionsDetectors) {
  const Tensor boxes = Tensor::from_floats({2, 4}, {4, 4, 20, 12, 10, 8, 40, 30});
  const Tensor classes = Tensor::from_ints({2}, {3, 1}), scores = Tensor::from_floats({2}, {0.9, 0.6});
  Tensor masks = zeros({2, 1, 32, 64});
  masks.values<float>()[9 * 64 + 11] = masks.values<float>()[(32 + 10) * 64 + 12] = 0.6F;
  const Tensor points = Tensor::from_floats({2, 1, 3}, {5, 6, 1, 11, 9, 1}), logits = zeros({2, 1});
  for (const std::vector<Tensor>& rows : {std::vector{boxes, scores, classes},
                                          {boxes, classes, scores, masks},
                                          {boxes, classes, scores, points, logits}}) {
    for_each_detector(like_torchvision(rows), {}, [&](Detector& detector) {
      EXPECT_EQ(detector.settings().head, "torchvision");
      for (const int count : {1, 0, 2}) {
        Image image(64, 32);
        image.pixel(0, 0)[0] = count;
        const Objects objects = objects_in(image, detector);
        ASSERT_EQ(objects.size(), count);
        if (count < 2) continue;
        EXPECT_THAT(row_of(objects[1]), ElementsAre(10, 8, 40, 30, 0.6F, 1));
        EXPECT_EQ(std::ranges::count(objects[1].mask.bits, true), rows.size() == 4 ? 1 : 0);
        EXPECT_EQ(objects[1].mask.covers(12, 10), rows.size() == 4);
        if (rows.size() < 5) continue;
        const Keypoint& point = objects[1].keypoints.at(0);
        EXPECT_THAT((std::array{point.x, point.y, point.score}), ElementsAre(11, 9, 0.5));
      }
    });
  }
}

TEST(Heads, GiveAClassifiersBestClasses) {
  const Tensor logits = Tensor::from_floats({1, 4}, {std::numbers::ln2_v<float>, 0, std::log(4.F), std::log(3.F)});
  for_each_result(giving({logits}), {.head = "classifier", .max_results = 2}, [](const Objects& objects) {
    ASSERT_EQ(objects.size(), 2);
    EXPECT_THAT(row_of(objects[0]), ::testing::Pointwise(FloatNear(1e-6), DetectionRow{0, 0, 128, 64, 0.4, 2}));
    EXPECT_EQ(objects[1].class_index, 3);
  });
}

TEST(Heads, AddTheScoresOfClassesThatShareAName) {
  const Network network = giving({with_row(zeros({1, 8, 42}), 7, 42, {20, 10, 8, 4, 0.9, 0.3, 0.2, 0.25})});
  const Labels labels{"other", "cat", "car", "car"};
  expect_one_box(network, {16, 8, 24, 12, 0.9, 0}, {.labels = labels});
  expect_one_box(network, {16, 8, 24, 12, 0.45, 2}, {.labels = labels, .aggregate_labels = true});
}

TEST(Heads, AModelThatDividesBy255ItselfGetsTheBytes) {
  const auto expect_input = [](const std::vector<Layer>& first, float deviation, bool is_bgr) {
    Network network = giving({zeros({1, 3, 6})}, kEndToEnd);
    network.constants.insert({{"reversal", Tensor::from_ints({3}, {2, 1, 0})},
                              {"255", Tensor::from_floats({}, {255})},
                              {"2", Tensor::from_floats({}, {2})}});
    network.layers.push_back({"", "Constant", 17, {}, {"1/255"}, {{"value", Tensor::from_floats({}, {1.F / 255})}}});
    network.layers.insert(network.layers.end(), first.begin(), first.end());
    for_each_detector(network, {}, [&](Detector& detector) {
      EXPECT_THAT(detector.recognition().head.convention.deviation, ::testing::Each(deviation));
      EXPECT_EQ(detector.recognition().head.convention.is_bgr, is_bgr);
    });
  };
  const Layer reversal{"", "Gather", 17, {"image", "reversal"}, {"rgb"}, {{"axis", int64_t{1}}}};
  expect_input({reversal, {"", "Mul", 17, {"1/255", "rgb"}, {"scaled"}}}, 1, true);
  expect_input({{"", "Div", 17, {"image", "255"}, {"scaled"}}}, 1, false);
  expect_input({{"", "Div", 17, {"image", "2"}, {"scaled"}}}, 255, false);
  expect_input({{"", "Mul", 17, {"image", "255"}, {"scaled"}}}, 255, false);
  expect_input({reversal}, 255, false);
}

TEST(Heads, AModelOfBytesThatOnlyReversesItsChannelsGetsRgb) {
  Network network = giving({zeros({1, 3, 6})}, kEndToEnd);
  network.inputs[0].type.dtype = DType::u8;
  network.constants["reversal"] = Tensor::from_ints({3}, {2, 1, 0});
  network.layers.push_back({"", "Gather", 17, {"image", "reversal"}, {"bgr"}, {{"axis", int64_t{1}}}});
  for_each_detector(network, {},
                    [](Detector& detector) { EXPECT_FALSE(detector.recognition().head.convention.is_bgr); });
}

TEST(Heads, AStoredPaddingDoesNotKeepTheUserFromStretching) {
  const Network network =
      giving({zeros({1, 3, 6})}, {{"end2end", "True"}, {"anyfer.pad-value", "7"}, {"anyfer.resize", "cubic"}});
  for (const Fit fit : {Fit::stretch, Fit::crop, Fit::corner}) {
    for_each_detector(network, {.fit = fit}, [&](Detector& detector) {
      EXPECT_EQ(detector.recognition().head.convention.fit, fit);
      EXPECT_EQ(detector.recognition().settings.pad_value.has_value(), fit == Fit::corner);
    });
  }
  EXPECT_THAT(error_of([&] { for_each_detector(network, {.fit = Fit::crop, .is_cubic = true}, [](Detector&) {}); }),
              ::testing::HasSubstr("--resize needs another --pad"));
}

TEST(Heads, ACubicResizeReachesTheModelWithItsPadding) {
  // The score is the input's brightest value, and only a cubic filter overshoots at an edge.
  Network network = giving({Tensor::from_floats({1, 1, 6}, {20, 2, 40, 22, 0, 0})}, kEndToEnd);
  network.constants["score"] = Tensor::from_floats({1, 1, 6}, {0, 0, 0, 0, 1, 0});
  network.layers = {{"a", "ReduceMax", 17, {"image"}, {"brightest"}, {{"keepdims", int64_t{0}}}},
                    {"b", "Mul", 17, {"brightest", "score"}, {"scored"}},
                    {"c", "Add", 17, {"scored", "known output0"}, {"output0"}}};
  Image image(16, 16);
  std::fill_n(image.row(8), 8 * image.row_bytes(), 200);
  for (const auto& [is_cubic, brightest] : {std::pair{false, 200.F}, std::pair{true, 221.F}}) {
    const DetectionRow expected{2, 1, 12, 11, brightest / 255, 0};
    for_each_detector(network, {.is_cubic = is_cubic}, [&](Detector& detector) {
      EXPECT_THAT(row_of(detector.detect(image).at(0)), ::testing::Pointwise(::testing::FloatNear(1e-5), expected));
    });
  }
}

TEST(Heads, MmDeployRoundsHalfAPixelOfASideUp) {
  for_each_detector(giving({zeros({1, 3, 5}), Tensor({DType::i64, {1, 3}})}), {}, [](Detector& detector) {
    EXPECT_EQ(place({640, 425}, {320, 320}, detector.recognition().head.convention).scaled.height, 213);
  });
  EXPECT_EQ(place({640, 425}, {320, 320}, {}).scaled.height, 212);
}

}  // namespace
}  // namespace anyfer::testing
