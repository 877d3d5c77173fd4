#pragma once

#include "vision/heads/head.hpp"

namespace anyfer {

/// What SSD and DETR share: one output of [N, count, columns] for the classes, and one of [N, count, 4].
struct OutputPair {
  size_t scores = 0, boxes = 0;
  int64_t count = 0;
  int columns = 0;
};

inline std::optional<OutputPair> find_output_pair(const std::vector<Port>& outputs) {
  if (outputs.size() != 2 || outputs[0].type.rank() != 3 || outputs[1].type.rank() != 3) return {};
  // With four columns, both have one shape.
  const auto is_named = [&](const char* part) { return outputs[0].name.find(part) != std::string::npos; };
  const bool boxes_come_first =
      outputs[1].type.shape[2] != 4 ||
      (outputs[0].type.shape[2] == 4 && (is_named("box") || is_named("dets") || is_named("loc")));
  const size_t scores = boxes_come_first ? 1 : 0;
  const Shape& shape = outputs[scores].type.shape;
  if (outputs[1 - scores].type.shape != Shape{shape[0], shape[1], 4} || shape[2] == 0) return {};
  return OutputPair{scores, 1 - scores, shape[1], static_cast<int>(shape[2])};
}

}  // namespace anyfer
