#pragma once

#include "vision/bound_graph.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {

constexpr int kMaxDetections = 300;

/// Decodes a model's outputs, filters them and suppresses overlaps on its device, and downloads only the boxes.
class Postprocessor {
 public:
  Postprocessor(std::shared_ptr<Device> device, Head head, bool agnostic_nms);

  /// Reads the outputs at these addresses from now on. It plans anew only if their types have changed.
  void bind(const std::vector<Port>& outputs, std::span<const Address> addresses);

  /// Waits for the stream, and gives the first image's detections, which are valid until the next call.
  /// Fails on results that no detector gives.
  const std::vector<Detection>& run(Stream& stream, const Placement& placement);

 private:
  Graph graph_for(const std::vector<Port>& outputs) const;

  std::shared_ptr<Device> device_;
  Head head_;
  NmsRule rule_;
  std::unique_ptr<MirroredBuffer> rows_;  ///< The output of the Nms.
  std::vector<Port> planned_for_;
  std::optional<BoundGraph> decoder_;
  std::vector<Detection> detections_;
};

}  // namespace anyfer
