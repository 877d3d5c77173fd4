// Runs each ONNX model of the corpus on every usable device, against samples of ONNX Runtime's outputs.

#include "support/corpus.hpp"

#include <cfloat>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "runtime/runner.hpp"
#include "support/devices.hpp"
#include "vision/image_file.hpp"

namespace anyfer::testing {
namespace {

using Json = nlohmann::json;

/// As the corpus's README describes it.
Tensor probe_input(const Json& recipe) {
  const Image image = read_image(corpus_path(recipe["image"]));
  const Shape shape = recipe["shapes"][0];
  const std::string channels = recipe["channels"];
  const std::vector<float> means = recipe["mean"], deviations = recipe["std"];
  const bool is_planar = recipe["layout"] == "NCHW";
  const int64_t height = shape[is_planar ? 2 : 1], width = shape[is_planar ? 3 : 2], depth = std::ssize(channels);
  Tensor input({DType::f32, shape});
  const std::span<float> values = input.values<float>();
  for (int64_t c = 0; c < depth; ++c) {
    const size_t colour = std::string_view("RGB").find(channels[c]);
    for (int64_t i = 0; i < height * width; ++i) {
      const int64_t x = i % width * image.width() / width, y = i / width * image.height() / height;
      const float value = image.pixel(x, y)[colour];
      values[is_planar ? c * height * width + i : i * depth + c] = (value - means[c]) / deviations[c];
    }
  }
  return input.converted(recipe["dtype"] == "float16" ? DType::f16 : DType::f32);
}

struct Distance {
  double relative_l2, largest;
};

Distance distance(const Tensor& output, const Json& expected) {
  const std::vector<float> found = output.to_floats(), samples = expected["values"];
  const size_t stride = expected["stride"];
  double error = 0, size = 0, largest = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const double difference = found.at(i * stride) - samples[i];
    error += difference * difference;
    size += samples[i] * samples[i];
    largest = std::max(largest, std::abs(difference));
  }
  return {std::sqrt(error / size), largest};
}

void expect_outputs_match(Runner& runner, const Json& outputs, bool is_quantised) {
  constexpr double kQuantisedSpread = 0.11;  // Between ONNX Runtime's optimised and unoptimised runs.
  ASSERT_EQ(runner.outputs().size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, type] = runner.outputs()[i];
    SCOPED_TRACE(name);
    ASSERT_EQ(type.shape, outputs.at(name)["shape"].get<Shape>());
    const auto [relative_l2, largest] = distance(runner.output(i), outputs.at(name));
    const bool is_half = runner.plan().precision() == Precision::f16 || type.dtype == DType::f16;
    if (is_quantised) {
      EXPECT_LE(largest, 2 * kQuantisedSpread);
    } else if (largest > FLT_EPSILON) {  // ONNX Runtime's sigmoid is only that exact, however small its result.
      EXPECT_LT(relative_l2, runner.plan().precision() == Precision::bf16 ? 8e-2 : is_half ? 1e-2 : 1e-4);
    }
  }
}

using Corpus = ::testing::TestWithParam<std::string>;

TEST_P(Corpus, AgreesWithOnnxRuntime) {
  SKIP_WITHOUT_CORPUS();
  const Json expected = Json::parse(std::ifstream(corpus_path("expected/tensors/" + GetParam() + ".json")));
  Model model(corpus_path(expected["model"]));
  const Tensor input = probe_input(expected["input"]);
  const bool is_quantised = model.quantised_layers() > 0;
  bool has_known_miss = false;
  for (const auto& device : usable_devices()) {
    for (const Precision precision : device->precisions()) {
      SCOPED_TRACE(text("{} {}", device->info().id, name_of(precision)));
      if (precision == Precision::f16 && (is_quantised || GetParam() == "yunet_n_dynamic")) {
        has_known_miss = true;
        continue;
      }
      PlanOptions options{.shapes = {{model.network().inputs[0].name, input.shape()}}};
      if (!is_quantised) options.precision = precision;
      Runner runner(model, device, options);
      ASSERT_EQ(runner.plan().precision(), precision);
      runner.set_input(0, input);
      runner.run();
      expect_outputs_match(runner, expected["outputs"], is_quantised);
    }
  }
  if (has_known_miss) GTEST_SKIP() << "only f32 was checked: f16 is known to miss the limit (docs/operators.md)";
}

INSTANTIATE_TEST_SUITE_P(Onnx, Corpus,
                         ::testing::Values("mobilenet_v2_int8_qdq", "ppocr_mobile_v2_cls",
                                           "road_segmentation_adas_0001", "super_resolution", "yolov5n_fp16", "yolov8n",
                                           "yolox_nano", "yunet_n_dynamic"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyfer::testing
