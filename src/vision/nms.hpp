#pragma once

#include <cstddef>
#include <vector>

#include "vision/detection.hpp"

namespace anyfer {

constexpr size_t kMaxDetections = 300;

/// Intersection over union, in 0..1.
float overlap(const Box& a, const Box& b);

/// Greedy non-maximum suppression. From the best score down, it keeps each candidate that overlaps no kept one by more
/// than `max_overlap`, up to kMaxDetections. Only boxes of one class compete, unless `across_classes`.
std::vector<Detection> suppress_overlaps(std::vector<Detection> candidates, float max_overlap, bool across_classes);

}  // namespace anyfer
