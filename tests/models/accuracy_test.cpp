// YOLOv8n's mean average precision, on every usable device and in each of its precisions. The scoring is that of
// pycocotools for boxes of all sizes, where no region is a crowd.

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/error.hpp"
#include "support/corpus.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"
#include "vision/detector.hpp"
#include "vision/image_file.hpp"

namespace anyfer::testing {
namespace {

constexpr double kTolerance = 0.003;
constexpr int kOverlapSteps = 10, kRecallSteps = 100;
constexpr size_t kMaxPerImageAndClass = 100;

/// The boxes of one class in one image. Those found have the best score first.
struct Scene {
  std::vector<Box> labelled;
  std::vector<Detection> found;
};
using ScenesByImage = std::map<int, Scene>;
using ScenesByClass = std::map<int, ScenesByImage>;

struct Verdict {
  float score;
  bool is_right;
};

double overlap(const Box& a, const Box& b) {
  const double shared = std::max(0.0F, std::min(a.x2, b.x2) - std::max(a.x1, b.x1)) *
                        std::max(0.0F, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
  return shared / (a.area() + b.area() - shared);
}

/// Each detection takes the remaining label that it overlaps most.
void judge(const Scene& scene, double min_overlap, std::vector<Verdict>& verdicts) {
  std::vector<Box> remaining = scene.labelled;
  for (const Detection& detection : std::span(scene.found).first(std::min(scene.found.size(), kMaxPerImageAndClass))) {
    const auto best =
        std::ranges::max_element(remaining, {}, [&](const Box& box) { return overlap(box, detection.box); });
    const bool is_right = best != remaining.end() && overlap(*best, detection.box) >= min_overlap;
    if (is_right) remaining.erase(best);
    verdicts.push_back({detection.score, is_right});
  }
}

/// The mean, over recalls of 0, 0.01 ... 1, of the best precision at that recall or beyond. Empty without labels.
std::optional<double> average_precision(const ScenesByImage& scenes, double min_overlap) {
  std::vector<Verdict> verdicts;
  size_t labels = 0;
  for (const auto& [image, scene] : scenes) {
    judge(scene, min_overlap, verdicts);
    labels += scene.labelled.size();
  }
  if (labels == 0) return {};
  std::ranges::stable_sort(verdicts, std::greater(), &Verdict::score);

  std::vector<double> precisions(kRecallSteps + 1);
  double right = 0, seen = 0;
  for (const Verdict& verdict : verdicts) {
    ++seen;
    if (!verdict.is_right) continue;
    ++right;
    for (int step = 0; step <= kRecallSteps && step * (1.0 / kRecallSteps) <= right / labels; ++step) {
      precisions[step] = std::max(precisions[step], right / seen);
    }
  }
  return std::reduce(precisions.begin(), precisions.end()) / precisions.size();
}

/// Over the classes, and over `steps` overlaps from 0.5 on.
double mean_average_precision(const ScenesByClass& classes, int steps) {
  std::vector<double> terms;
  for (const auto& [class_index, scenes] : classes) {
    for (int step = 0; step < steps; ++step) {
      if (const std::optional<double> term = average_precision(scenes, 0.5 + 0.05 * step)) terms.push_back(*term);
    }
  }
  return std::reduce(terms.begin(), terms.end()) / terms.size();
}

ScenesByClass detect_in_all(const nlohmann::json& dataset, Detector& detector) {
  ScenesByClass classes;
  for (const nlohmann::json& label : dataset.at("annotations")) {
    const auto [x, y, width, height] = label.at("bbox").get<std::array<float, 4>>();
    classes[label.at("category_id")][label.at("image_id")].labelled.push_back({x, y, x + width, y + height});
  }
  for (const nlohmann::json& entry : dataset.at("images")) {
    const std::string path = corpus_path("coco/images/" + entry.at("file_name").get<std::string>());
    for (const Detection& detection : detector.detect(read_image(path, detector.frame_memory()))) {
      classes[detection.class_index][entry.at("id")].found.push_back(detection);
    }
  }
  return classes;
}

TEST(Accuracy, OfYoloV8nIsThatOfItsOwnTools) {
  SKIP_WITHOUT_CORPUS();
  const auto dataset = nlohmann::json::parse(contents_of(corpus_path("coco/instances.json")));
  const auto expected =
      nlohmann::json::parse(contents_of(corpus_path("expected/map.json"))).at("pycocotools").at("yolov8n.onnx");
  Model model(corpus_path("models/onnx/yolov8n.onnx"));
  ASSERT_FALSE(usable_devices().empty());
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    for (const Precision precision : device->precisions()) {
      const std::string where = text("{} {}", device->info().id, name_of(precision));
      Detector detector(model, device, {.precision = precision},
                        {.confidence = 0.001F, .iou = expected.at("iou").get<float>()});
      const ScenesByClass classes = detect_in_all(dataset, detector);
      const double loose = mean_average_precision(classes, 1), overall = mean_average_precision(classes, kOverlapSteps);
      std::printf("%s: mAP50 %.4f, mAP50-95 %.4f\n", where.c_str(), loose, overall);
      EXPECT_NEAR(loose, expected.at("mAP50").get<double>(), kTolerance) << where;
      EXPECT_NEAR(overall, expected.at("mAP50-95").get<double>(), kTolerance) << where;
    }
  }
}

}  // namespace
}  // namespace anyfer::testing
