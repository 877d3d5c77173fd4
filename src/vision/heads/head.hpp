#pragma once

#include <functional>
#include <optional>

#include "graph/network.hpp"
#include "vision/heads/candidates.hpp"
#include "vision/letterbox.hpp"

namespace anyfer {

/// All that a head may recognise itself by.
struct Signature {
  Size input;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  size_t label_count = 0;  ///< 0 if neither the model nor the user names the classes.
};

/// Builds the graph from one image's outputs, as f32 and without their first axis, to its boxes. It may
/// use `confidence` to save work on those that cannot score above it.
using Decode = std::function<Candidates(std::span<const Value> outputs, float confidence)>;

/// How a family of detectors is fed and read, with the defaults of its own tools.
struct Head {
  std::string family;
  int class_count = 0;
  InputConvention convention;
  float confidence = 0.25F;
  float iou = 1;  ///< No overlap exceeds 1, so that stands for a family without NMS.
  Decode decode;
  /// If set, it sees the first output of the first run, and fails if that shows a family of the same shape.
  std::function<void(const Tensor& output)> confirm;
};

/// Fails, saying why, on a model that is not a detector which we can read.
Head recognise_head(const Signature& signature);

/// Each gives nothing for a model of another family.
std::optional<Head> recognise_end_to_end(const Signature& signature);
std::optional<Head> recognise_yolo_v5(const Signature& signature);
std::optional<Head> recognise_yolo_v8(const Signature& signature);
std::optional<Head> recognise_yolox(const Signature& signature);
std::optional<Head> recognise_detr(const Signature& signature);

}  // namespace anyfer
