// YOLOX: [N, cells, 5 + classes]. A row is the centre's offset from its cell and the logarithms of width and height,
// all in strides, then objectness and scores.

#include <cmath>

#include "core/error.hpp"
#include "vision/heads/grid.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

/// YOLOv6, and YOLOX exported with its decoder, have the same shape but boxes in pixels. Their last row has a centre
/// near the far corner, where an offset would be close to zero.
void refuse_decoded_boxes(const float* last_row, const Grid& coarsest) {
  if (last_row[0] > coarsest.columns * coarsest.stride / 2.0 && last_row[1] > coarsest.rows * coarsest.stride / 2.0) {
    fail("the output has YOLOX's shape but its boxes are already decoded, which is not supported");
  }
}

std::vector<Detection> decode(const Tensor& output, const std::vector<Grid>& pyramid, float confidence) {
  const int64_t columns = output.shape()[2];
  const float* row = output.values<float>().data();
  refuse_decoded_boxes(row + (output.shape()[1] - 1) * columns, pyramid.back());

  std::vector<Detection> candidates;
  for (const Grid& grid : pyramid) {
    const auto stride = static_cast<float>(grid.stride);
    for (int cell = 0; cell < grid.rows * grid.columns; ++cell, row += columns) {
      if (row[kObjectness] <= confidence) continue;
      Detection best = best_of_row(row, columns - kFirstClass);
      if (best.score <= confidence) continue;
      const int x = cell % grid.columns, y = cell / grid.columns;
      best.box = Box::around((row[0] + x) * stride, (row[1] + y) * stride, std::exp(row[2]) * stride,
                             std::exp(row[3]) * stride);
      candidates.push_back(best);
    }
  }
  return candidates;
}

}  // namespace

std::optional<Head> recognise_yolox(const Signature& signature) {
  if (signature.outputs.size() != 1) return {};
  const Shape& shape = signature.outputs[0].type.shape;
  if (shape.size() != 3 || shape[2] <= kFirstClass) return {};
  const std::vector<Grid> pyramid = find_pyramid(signature.input, shape[1]);
  if (pyramid.empty()) return {};
  return Head{
      .family = "YOLOX",
      .class_count = static_cast<int>(shape[2] - kFirstClass),
      .convention = {.fit = Fit::corner, .truncates_sides = true, .is_bgr = true, .deviation = {1, 1, 1}},
      .confidence = 0.3F,
      .iou = 0.45F,
      .decode = [=](std::span<const Tensor> outputs,
                    float confidence) { return decode(outputs[0], pyramid, confidence); },
  };
}

}  // namespace anyfer
