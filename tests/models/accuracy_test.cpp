// Real detectors' mean average precision, on every usable device and in each of its precisions.

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "support/corpus.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"
#include "vision/accuracy/coco_metric.hpp"
#include "vision/detector.hpp"
#include "vision/image_file.hpp"

namespace anyfer::testing {
namespace {

class CorpusAccuracy : public ::testing::TestWithParam<std::string> {};

TEST_P(CorpusAccuracy, IsThatOfTheModelsOwnTools) {
  SKIP_WITHOUT_CORPUS();
  const double tolerance = GetParam() == "yolov8n" ? 0.003 : 0.005;
  const std::string file = GetParam() + ".onnx";
  const auto expected = nlohmann::json::parse(contents_of(corpus_path("expected/map.json"))).at("pycocotools").at(file);
  Model model(corpus_path("models/onnx/" + file));
  ASSERT_FALSE(usable_devices().empty());
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    for (const Precision precision : device->precisions()) {
      Detector detector(model, device, {.precision = precision}, {.confidence = 0.001F});
      Dataset dataset = read_dataset(corpus_path("coco/instances.json"));
      for (Sample& sample : dataset.samples) {
        for (const auto& [box, class_index, score] : detector.detect(read_image(sample.path))) {
          sample.found.push_back(
              {class_index, box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1, box.area(), false, score});
        }
      }
      const std::vector<Metric> metrics = measure_accuracy(dataset).overall.metrics;
      for (const auto& [name, value] : std::span(metrics).first(2)) {
        const std::string what = text("{} on {} in {}: {}", file, device->info().id, name_of(precision), name);
        std::printf("%s %.4f\n", what.c_str(), *value);
        // A known miss, which docs/accuracy.md describes.
        const bool lacks_bicycle =
            GetParam() == "yolox_nano" && precision != Precision::f32 && name == std::string("mAP50");
        EXPECT_NEAR(*value, expected.at(name).get<double>(), tolerance + (lacks_bicycle ? 0.007 : 0)) << what;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CorpusAccuracy, ::testing::Values("yolov8n", "yolov5n_fp16", "yolox_nano"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace anyfer::testing
