#pragma once

#include <span>

#include "core/detection.hpp"
#include "vision/image.hpp"
#include "vision/labels.hpp"

namespace anyfer {

/// Draws each box in its class's colour, with a tag that gives name and score. Lines and letters grow with the image.
/// The detections lie within the image and come best first; the best are drawn on top.
void paint(Image& image, std::span<const Detection> detections, const Labels& labels);

}  // namespace anyfer
