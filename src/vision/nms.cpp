#include "vision/nms.hpp"

#include <algorithm>

namespace anyfer {

float overlap(const Box& a, const Box& b) {
  const Box shared{std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
  if (shared.x2 <= shared.x1 || shared.y2 <= shared.y1) return 0;
  return std::min(shared.area() / (a.area() + b.area() - shared.area()), 1.0F);
}

std::vector<Detection> suppress_overlaps(std::vector<Detection> candidates, float max_overlap, bool across_classes) {
  std::ranges::stable_sort(candidates, std::greater{}, &Detection::score);
  std::vector<Detection> kept;
  for (const Detection& candidate : candidates) {
    const auto suppresses = [&](const Detection& better) {
      return (across_classes || better.class_index == candidate.class_index) &&
             overlap(better.box, candidate.box) > max_overlap;
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(candidate);
    if (kept.size() == kMaxDetections) break;
  }
  return kept;
}

}  // namespace anyfer
