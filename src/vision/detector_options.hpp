#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "vision/labels.hpp"
#include "vision/letterbox.hpp"

namespace anyfer {

/// What a model tells of each object beside its box. A classifier's one object is the whole image.
enum class Task : uint8_t { detect, segment, pose, obb, classify };

/// What turns a model's class outputs into scores.
enum class ScoreFunction : uint8_t { none, sigmoid, softmax };

/// For each class, the score that its objects must exceed. It is infinite for a class that is not wanted.
using Thresholds = std::vector<float>;

/// What is left unset follows the model's engine file, and then the tools of its own family.
struct DetectorOptions {
  std::optional<float> confidence;   ///< Boxes must score above it.
  std::optional<float> iou;          ///< The overlap above which NMS drops the weaker box.
  std::optional<bool> agnostic_nms;  ///< Boxes of different classes compete too.
  std::optional<Fit> fit;
  std::optional<int> pad_value;
  std::optional<std::string> labels_path;
  std::optional<std::string> anchors_path;

  std::optional<std::string> head;
  std::optional<Task> task;
  std::optional<std::array<int, 2>> keypoint_shape;  ///< How many there are, and the numbers for each: 2 or 3.
  std::optional<ScoreFunction> score_function;
  std::optional<bool> is_cubic;
  std::optional<bool> is_bgr;
  std::optional<std::array<float, 3>> mean, deviation;  ///< As in InputConvention.
  std::optional<Labels> labels;                         ///< The file at `labels_path` replaces them.
  std::optional<std::vector<float>> anchors;  ///< Likewise. Centre x, centre y, width and height in 0..1, for each.

  std::optional<Labels> classes, excluded_classes;  ///< Names or numbers.
  std::optional<bool> aggregate_labels;  ///< Classes that share a name become the first of them, and "other" goes.
  std::optional<int> max_results;
};

}  // namespace anyfer
