#pragma once

#include <optional>
#include <string>

#include "vision/letterbox.hpp"

namespace anyfer {

/// What is left unset follows the tools of the model's own family.
struct DetectorOptions {
  std::optional<float> confidence;  ///< Boxes must score above it.
  std::optional<float> iou;         ///< The overlap above which NMS drops the weaker box.
  bool agnostic_nms = false;        ///< Boxes of different classes compete too.
  std::optional<Fit> fit;
  std::optional<int> pad_value;
  std::optional<std::string> labels_path;
};

}  // namespace anyfer
