// Runs each ONNX model of the corpus on every usable device, against samples of ONNX Runtime's outputs.

#include "support/corpus.hpp"

#include <cfloat>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "media/image_file.hpp"
#include "runtime/runner.hpp"
#include "support/devices.hpp"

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

/// `samples` holds every `stride`th element of the right output.
Distance distance(const Tensor& output, const std::vector<float>& samples, size_t stride) {
  const std::vector<float> found = output.to_floats();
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
    const Json& expected = outputs.at(name);
    ASSERT_EQ(type.shape, expected["shape"].get<Shape>());
    const auto [relative_l2, largest] = distance(runner.output(i), expected["values"], expected["stride"]);
    if (is_quantised) {
      EXPECT_LE(largest, 2 * kQuantisedSpread);
    } else if (largest > FLT_EPSILON) {  // ONNX Runtime's sigmoid is only that exact, however small its result.
      EXPECT_LT(relative_l2, type.dtype == DType::f16 ? 1e-2 : 1e-4);
    }
  }
}

/// The corpus has samples only. Those can miss the few scores that make up the norm of a detector's output, and then
/// overstate its relative error tenfold. So the whole is compared with the f32 run, which has matched the samples.
void expect_whole_outputs_match(Runner& rounded, Runner& exact) {
  const double limit = rounded.plan().precision() == Precision::bf16 ? 8e-2 : 1e-2;
  for (size_t i = 0; i < exact.outputs().size(); ++i) {
    EXPECT_LT(distance(rounded.output(i), exact.output(i).to_floats(), 1).relative_l2, limit)
        << exact.outputs()[i].name;
  }
}

using Corpus = ::testing::TestWithParam<std::string>;

TEST_P(Corpus, AgreesWithOnnxRuntime) {
  SKIP_WITHOUT_CORPUS();
  const Json expected = Json::parse(std::ifstream(corpus_path("expected/tensors/" + GetParam() + ".json")));
  Model model(corpus_path(expected["model"]));
  const Tensor input = probe_input(expected["input"]);
  const bool is_quantised = model.quantised_layers() > 0;
  for (const auto& device : usable_devices()) {
    SCOPED_TRACE(device->info().id);
    PlanOptions options{.shapes = {{model.network().inputs[0].name, input.shape()}}};
    if (!is_quantised) options.precision = Precision::f32;
    Runner exact(model, device, options);
    exact.run({input});
    expect_outputs_match(exact, expected["outputs"], is_quantised);
    if (is_quantised) continue;  // That was in the device's default precision.
    for (const Precision precision : device->precisions()) {
      if (precision == Precision::f32) continue;
      SCOPED_TRACE(name_of(precision));
      options.precision = precision;
      Runner rounded(model, device, options);
      rounded.run({input});
      expect_whole_outputs_match(rounded, exact);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Onnx, Corpus,
                         ::testing::Values("mobilenet_v2_int8_qdq", "ppocr_mobile_v2_cls",
                                           "road_segmentation_adas_0001", "super_resolution", "yolov5n_fp16", "yolov8n",
                                           "yolox_nano", "yunet_n_dynamic"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyfer::testing
