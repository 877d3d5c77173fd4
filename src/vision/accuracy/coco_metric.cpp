#include "vision/accuracy/coco_metric.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <span>

namespace anyfer {
namespace {

constexpr int kOverlapSteps = 10, kRecallSteps = 100, kMostFound = 100;

struct SizeRange {
  double low, high;

  bool has(double area) const { return area >= low && area <= high; }
};
constexpr SizeRange kRanges[] = {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
enum RangeIndex : uint8_t { kAll, kSmall, kMedium, kLarge };

struct Definition {
  const char* name;
  bool is_recall;
  RangeIndex range;
  int most_found = kMostFound;
  int first_step = 0, steps = kOverlapSteps;
};
constexpr Definition kDefinitions[] = {{"mAP50-95", false, kAll},
                                       {"mAP50", false, kAll, kMostFound, 0, 1},
                                       {"mAP75", false, kAll, kMostFound, 5, 1},
                                       {"mAP_small", false, kSmall},
                                       {"mAP_medium", false, kMedium},
                                       {"mAP_large", false, kLarge},
                                       {"mAR1", true, kAll, 1},
                                       {"mAR10", true, kAll, 10},
                                       {"mAR100", true, kAll},
                                       {"mAR_small", true, kSmall},
                                       {"mAR_medium", true, kMedium},
                                       {"mAR_large", true, kLarge}};

/// The boxes of one category in one image. Those found have the best score first.
struct Scene {
  std::vector<Instance> labelled, found;
};

enum class Verdict : uint8_t { wrong, right, ignored };

struct JudgedBox {
  double score;
  int rank;  ///< In its scene.
  std::array<Verdict, kOverlapSteps> verdicts;
};

/// Of one category and one range of sizes.
struct Judgement {
  std::vector<JudgedBox> boxes;
  int64_t labelled = 0;
};

/// Of a crowd, any part will do.
double overlap_of(const Instance& found, const Instance& labelled) {
  const double width = std::min(found.x + found.width, labelled.x + labelled.width) - std::max(found.x, labelled.x);
  const double height = std::min(found.y + found.height, labelled.y + labelled.height) - std::max(found.y, labelled.y);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height, own = found.width * found.height;
  return shared / (labelled.is_crowd ? own : own + labelled.width * labelled.height - shared);
}

/// Each found box takes the free label that it overlaps most, and one that does not count only if there is no other.
void judge(const Scene& scene, SizeRange range, Judgement& judgement) {
  std::vector<Instance> labels = scene.labelled;
  const auto counts = [&](const Instance& label) { return !label.is_crowd && range.has(label.area); };
  const int counted = static_cast<int>(std::ranges::stable_partition(labels, counts).begin() - labels.begin());
  judgement.labelled += counted;

  std::vector<std::array<bool, kOverlapSteps>> is_taken(labels.size());
  std::vector<double> overlaps(labels.size());
  for (int rank = 0; rank < std::ssize(scene.found); ++rank) {
    const Instance& found = scene.found[rank];
    std::ranges::transform(labels, overlaps.begin(), [&](const Instance& label) { return overlap_of(found, label); });
    JudgedBox& judged = judgement.boxes.emplace_back(found.score, rank);
    for (int step = 0; step < kOverlapSteps; ++step) {
      double best = 0.5 + step * ((0.95 - 0.5) / (kOverlapSteps - 1));  // Rounded as NumPy's linspace does.
      int match = -1;
      for (int i = 0; i < std::ssize(labels) && (i != counted || match < 0); ++i) {
        if (overlaps[i] < best || (is_taken[i][step] && !labels[i].is_crowd)) continue;
        best = overlaps[i];
        match = i;
      }
      if (match >= 0) is_taken[match][step] = true;
      const bool is_ignored = match >= 0 ? match >= counted : !range.has(found.area);
      judged.verdicts[step] = is_ignored ? Verdict::ignored : match >= 0 ? Verdict::right : Verdict::wrong;
    }
  }
}

/// The recall at the end; or the mean, over recalls of 0, 0.01 ... 1, of the best precision at that recall or beyond.
double value_at(const Judgement& judgement, const Definition& definition, int step) {
  std::array<double, kRecallSteps + 1> precisions{};
  const auto labelled = static_cast<double>(judgement.labelled);
  double right = 0, seen = 0;
  for (const JudgedBox& box : judgement.boxes) {
    if (box.rank >= definition.most_found || box.verdicts[step] == Verdict::ignored) continue;
    ++seen;
    if (box.verdicts[step] == Verdict::wrong) continue;
    ++right;
    for (int recall = 0; recall <= kRecallSteps && recall * (1.0 / kRecallSteps) <= right / labelled; ++recall) {
      precisions[recall] = std::max(precisions[recall], right / seen);
    }
  }
  return definition.is_recall ? right / labelled
                              : std::reduce(precisions.begin(), precisions.end()) / precisions.size();
}

CategoryAccuracy measure_category(std::span<const Scene> scenes) {
  std::array<Judgement, std::size(kRanges)> judgements;
  for (size_t range = 0; range < judgements.size(); ++range) {
    for (const Scene& scene : scenes) judge(scene, kRanges[range], judgements[range]);
    std::ranges::stable_sort(judgements[range].boxes, std::greater(), &JudgedBox::score);
  }
  CategoryAccuracy accuracy{judgements[kAll].labelled};
  for (const Definition& definition : kDefinitions) {
    std::optional<double>& value = accuracy.metrics.emplace_back(definition.name).value;
    const Judgement& judgement = judgements[definition.range];
    for (int step = 0; step < definition.steps && judgement.labelled > 0; ++step) {
      value = value.value_or(0) + value_at(judgement, definition, definition.first_step + step) / definition.steps;
    }
  }
  return accuracy;
}

std::vector<std::vector<Scene>> scenes_by_category(const Dataset& dataset) {
  std::vector<std::vector<Scene>> scenes(dataset.categories.size());
  for (const Sample& sample : dataset.samples) {
    std::map<int, Scene> own;
    for (const Instance& box : sample.labelled) own[box.category].labelled.push_back(box);
    for (const Instance& box : sample.found) own[box.category].found.push_back(box);
    for (auto& [category, scene] : own) {
      std::ranges::stable_sort(scene.found, std::greater(), &Instance::score);
      scene.found.resize(std::min<size_t>(scene.found.size(), kMostFound));
      scenes[category].push_back(std::move(scene));
    }
  }
  return scenes;
}

}  // namespace

Accuracy measure_accuracy(const Dataset& dataset) {
  Accuracy accuracy;
  for (const std::vector<Scene>& scenes : scenes_by_category(dataset)) {
    accuracy.overall.labelled += accuracy.categories.emplace_back(measure_category(scenes)).labelled;
  }
  for (size_t index = 0; index < std::size(kDefinitions); ++index) {
    double sum = 0, count = 0;
    for (const CategoryAccuracy& category : accuracy.categories) {
      sum += category.metrics[index].value.value_or(0);
      count += category.metrics[index].value.has_value();
    }
    accuracy.overall.metrics.push_back(
        {kDefinitions[index].name, count > 0 ? std::optional(sum / count) : std::nullopt});
  }
  return accuracy;
}

}  // namespace anyfer
