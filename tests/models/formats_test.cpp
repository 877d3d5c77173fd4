// The corpus's OpenVINO, TFLite and TensorFlow models against their own runtimes, on every usable device. Each goes
// through an engine file first.

#include <cmath>
#include <nlohmann/json.hpp>

#include "media/image_file.hpp"
#include "support/corpus.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"
#include "vision/detector.hpp"

namespace anyfer::testing {
namespace {

using Json = nlohmann::json;
using Floats = std::vector<float>;

/// How far LiteRT's built-in kernels and XNNPACK are apart on the uint8 SSD, in a box's side and in a score.
constexpr float kSsdBoxSpread = 0.016F, kSsdScoreSpread = 0.024F;
/// On the probe, two anchors tie for one object. LiteRT gives the other's box, this far off, in a quarter of the runs
/// in which twenty of the input's bytes are changed by one.
constexpr float kSsdTiedBoxSpread = 0.029F;

Json reference(const std::string& path) { return Json::parse(contents_of(corpus_path("expected/" + path + ".json"))); }

/// A quantised model runs only in f32 and in the device's default precision.
void for_each_plan(const Json& expected,
                   const std::function<void(Model&, const std::shared_ptr<Device>&, PlanOptions)>& check) {
  Model model("engine", Model(corpus_path(expected["model"])).serialise({}));
  ASSERT_FALSE(usable_devices().empty());
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    for (const Precision precision : device->precisions()) {
      const bool tries_f16 = model.quantised_layers() == 0 || device->precisions().front() == Precision::f16;
      if (precision != Precision::f32 && (precision != Precision::f16 || !tries_f16)) continue;
      SCOPED_TRACE(text("{} {}", device->info().id, name_of(precision)));
      check(model, device, {.precision = precision});
    }
  }
}

/// Runs the model on the probe image, as the corpus's README describes it.
void for_each_run(const Json& expected, const std::function<void(Runner&, bool is_half)>& check) {
  const Json& recipe = expected["input"];
  const Image image = read_image(corpus_path(recipe["image"]));
  const Shape shape = recipe["shapes"][0];
  const int first = recipe["layout"] == "NCHW" ? 2 : 1;
  const int64_t height = shape[first], width = shape[first + 1], area = height * width;
  const Floats means = recipe["mean"], deviations = recipe["std"];
  const bool is_bgr = recipe["channels"] == "BGR";
  Floats values(3 * area);
  for (int64_t i = 0; i < 3 * area; ++i) {
    const int64_t pixel = first == 2 ? i % area : i / 3, c = first == 2 ? i / area : i % 3;
    const int x = pixel % width * image.width() / width, y = pixel / width * image.height() / height;
    const float byte = image.pixel(x, y)[is_bgr ? 2 - c : c];
    values[i] = (byte - means[c]) / deviations[c];
  }
  for_each_plan(expected, [&](Model& model, const std::shared_ptr<Device>& device, PlanOptions options) {
    const Port& input = model.network().inputs.at(0);
    options.shapes[input.name] = shape;
    Runner runner(model, device, options);
    runner.set_input(0, Tensor::from_floats(shape, values).converted(input.type.dtype));
    runner.run();
    ASSERT_EQ(runner.outputs().size(), expected["outputs"].size());
    check(runner, options.precision == Precision::f16);
  });
}

double relative_error(const Tensor& output, const Json& expected) {
  EXPECT_EQ(output.shape(), expected["shape"].get<Shape>());
  const Floats found = output.to_floats(), samples = expected["values"];
  double error = 0, size = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    error += std::pow(found.at(i * expected["stride"].get<size_t>()) - samples[i], 2);
    size += std::pow(samples[i], 2);
  }
  return std::sqrt(error / size);
}

class Formats : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_CORPUS(); }
};

TEST_F(Formats, FaceDetectorsGiveTheirRuntimesTensors) {
  for (const std::string name : {"face_detection_short_range", "opencv_face_detector_uint8"}) {
    const Json expected = reference("tensors/" + name);
    for_each_run(expected, [&](Runner& runner, bool is_half) {
      for (size_t i = 0; i < runner.outputs().size(); ++i) {
        const std::string& output = runner.outputs()[i].name;
        EXPECT_LT(relative_error(runner.output(i), expected["outputs"].at(output)), is_half ? 1e-2 : 1e-4) << output;
      }
    });
  }
}

TEST_F(Formats, QuantisedLandmarksAreWithinHalfAPixel) {
  const Json expected = reference("tensors/landmarks-regression-retail-0009");
  const Floats points = expected["outputs"]["output"]["values"];
  for_each_run(expected, [&](Runner& runner, bool) {
    ASSERT_EQ(runner.output(0).shape(), Shape({1, 10, 1, 1}));
    for (size_t i = 0; i < points.size(); ++i) EXPECT_NEAR(runner.output(0).to_floats()[i], points[i], 0.5 / 48);
  });
}

TEST_F(Formats, DetectionOutputGivesOpenVinosRows) {
  const Json expected = reference("tensors/person-detection-retail-0013");
  const Floats rows = expected["outputs"]["output"]["values"];
  for_each_run(expected, [&](Runner& runner, bool is_half) {
    if (!is_half) {
      EXPECT_LT(relative_error(runner.output(0), expected["outputs"]["output"]), 1e-4);
    }
    // In f16, faint rows change places.
    for (size_t i = 0; rows[i / 7 * 7 + 2] > 0.25F; ++i) EXPECT_NEAR(runner.output(0).to_floats()[i], rows[i], 0.02);
  });
}

TEST_F(Formats, QuantisedSsdGivesLiteRtsRowsWithinItsKernelsSpread) {
  const Json expected = reference("tensors/ssd_mobilenet_v1_coco_uint8");
  const auto values = [&](const char* end) {
    return expected["outputs"][text("TFLite_Detection_PostProcess{}", end)]["values"].get<Floats>();
  };
  const Floats boxes = values(""), classes = values(":1"), scores = values(":2");
  for_each_run(expected, [&](Runner& runner, bool) {
    const auto found = [&](size_t output, size_t index) { return runner.output(output).to_floats().at(index); };
    EXPECT_EQ(runner.output(3).to_floats(), values(":3"));
    // Those near the last could fall off the list.
    for (size_t row = 0; scores[row] > scores.back() + kSsdScoreSpread; ++row) {
      bool has_match = false;
      for (size_t other = 0; other < scores.size(); ++other) {
        float distance = 0;
        for (int i = 0; i < 4; ++i)
          distance = std::max(distance, std::abs(found(0, 4 * other + i) - boxes[4 * row + i]));
        has_match |= distance <= kSsdTiedBoxSpread && found(1, other) == classes[row] &&
                     std::abs(found(2, other) - scores[row]) <= kSsdScoreSpread;
      }
      EXPECT_TRUE(has_match) << "row " << row;
    }
  });
}

/// The limits are a fraction of the image's longer side, and a score.
void expect_objects(const std::string& name, float box_limit, float score_limit, bool has_names, int batch = 0) {
  const Json expected = reference("detections/" + name);
  for_each_plan(expected, [&](Model& model, const std::shared_ptr<Device>& device, PlanOptions options) {
    options.batch = batch;
    Detector detector(model, device, options, {});
    const float slack = options.precision == Precision::f16 ? 2 : 1;
    for (const auto& [source, objects] : expected["detections"].items()) {
      const Image image = read_image(corpus_path(source));
      const float pixels = slack * box_limit * std::max(image.width(), image.height()),
                  sure = 0.5F + slack * score_limit;
      std::vector<Detection> found = detector.detect(image);
      for (const Json& object : objects) {
        const Floats corners = object["xyxy"];
        const auto match = std::ranges::find_if(found, [&](const Detection& one) {
          const DetectionRow row = row_of(one);
          const auto is_near = [&](float a, float b) { return std::abs(a - b) <= pixels; };
          return one.class_index == object["class"] &&
                 std::equal(corners.begin(), corners.end(), row.begin(), is_near) &&
                 std::abs(one.score - object["score"].get<float>()) <= slack * score_limit;
        });
        EXPECT_TRUE(match != found.end() || object["score"] <= sure) << source << " lacks " << object;
        if (match != found.end()) found.erase(match);
        EXPECT_EQ(detector.labels().at(object["class"]),
                  has_names ? object["name"].get<std::string>() : "class " + object["class"].dump());
      }
      for (const Detection& extra : found) EXPECT_LE(extra.score, sure) << source;
    }
  });
}

TEST_F(Formats, AQuantisedLstmGivesLiteRtsResult) {
  constexpr int kSide = 28;
  // A slanted bar, of which the model cannot tell the digit, so that several scores show any difference.
  Tensor image({DType::u8, {1, kSide, kSide}});
  for (int y = 5; y < 23; ++y) std::fill_n(image.values<uint8_t>().begin() + y * kSide + y - 1, 3, 255);
  Model model("engine", Model(corpus_path("../cases/models/coral_keras_lstm_mnist_ptq.tflite")).serialise({}));
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    Runner runner(model, device);
    runner.run({image});
    const Floats found = runner.output(0).to_floats(), expected{0, 46, 8, 14, 31, 144, 0, 2, 10, 1};
    ASSERT_EQ(found.size(), expected.size());
    // One step of a logit, which is 0.128, moves a score by up to a quarter of that: 8 of its 256 steps.
    for (size_t digit = 0; digit < found.size(); ++digit) EXPECT_NEAR(found[digit], expected[digit], 8) << digit;
  }
}

TEST_F(Formats, PersonDetectorNeedsNoOptions) { expect_objects("person-detection-retail-0013", 0.002F, 0.01F, false); }
TEST_F(Formats, BlazeFaceNeedsNoOptions) { expect_objects("face_detection_short_range", 0.002F, 0.01F, true); }

TEST_F(Formats, QuantisedSsdNeedsNoOptions) {
  expect_objects("ssd_mobilenet_v1_coco_uint8", kSsdBoxSpread, kSsdScoreSpread, true);
}

TEST_F(Formats, ADetectorWithNmsInsideTakesABatch) {
  expect_objects("person-detection-retail-0013", 0.002F, 0.01F, false, 2);
}

}  // namespace
}  // namespace anyfer::testing
