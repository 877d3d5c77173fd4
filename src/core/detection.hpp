#pragma once

// Also compiled into GPU kernels.

#include <algorithm>
#include <array>

#include "core/unfused.hpp"

namespace anyfer {

/// The top left and bottom right corners, in pixels.
struct Box {
  float x1 = 0, y1 = 0, x2 = 0, y2 = 0;

  ANYFER_HOST_DEVICE float area() const { return unfused_product(x2 - x1, y2 - y1); }
};

/// How four numbers give a box.
enum class BoxForm : uint8_t { corners, centre_and_size };

ANYFER_HOST_DEVICE inline Box box_from(BoxForm form, float a, float b, float c, float d) {
  return form == BoxForm::corners ? Box{a, b, c, d} : Box{a - c / 2, b - d / 2, a + c / 2, b + d / 2};
}

struct Detection {
  Box box;
  int class_index = 0;
  float score = 0;
};

/// A class that was stored as a float. One that is negative, NaN or beyond the whole numbers of f32 becomes -1.
ANYFER_HOST_DEVICE inline int class_from(float value) {
  return value >= 0 && value <= 0x1p24F ? static_cast<int>(value) : -1;
}

/// A detection in a tensor: x1, y1, x2, y2, score and class.
using DetectionRow = std::array<float, 6>;

ANYFER_HOST_DEVICE inline DetectionRow row_of(const Detection& detection) {
  const Box& box = detection.box;
  return {box.x1, box.y1, box.x2, box.y2, detection.score, static_cast<float>(detection.class_index)};
}

/// Whether the intersection over union exceeds `limit`. It never exceeds 1, nor anything if a corner is NaN.
ANYFER_HOST_DEVICE inline bool overlaps(const Box& a, const Box& b, float limit) {
  const Box shared{std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
  if (shared.x2 <= shared.x1 || shared.y2 <= shared.y1) return false;
  return limit < 1 && shared.area() / (a.area() + b.area() - shared.area()) > limit;
}

/// What non-maximum suppression keeps.
struct NmsRule {
  float min_score = 0;    ///< A candidate scores above it.
  float max_overlap = 1;  ///< In 0..1.
  bool across_classes = false;

  /// A score that is not a number passes, so that it is reported and not mistaken for an empty scene.
  ANYFER_HOST_DEVICE bool admits(float score) const { return !(score <= min_score); }

  ANYFER_HOST_DEVICE bool suppresses(const Detection& better, const Detection& worse) const {
    return (across_classes || better.class_index == worse.class_index) && overlaps(better.box, worse.box, max_overlap);
  }
};

}  // namespace anyfer
