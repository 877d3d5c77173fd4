#pragma once

#include "runtime/runner.hpp"
#include "vision/detector_options.hpp"
#include "vision/heads/head.hpp"
#include "vision/labels.hpp"

namespace anyfer {

/// In milliseconds. Inference includes the copies to and from the device.
struct StageTimes {
  double preprocess = 0, inference = 0, postprocess = 0;
};

/// Finds objects with one model on one device. One thread uses it at a time, and errors name the model's file.
class Detector {
 public:
  /// An input of unknown size for which `plan_options` has no shape gets the size it was exported at, or else 640x640.
  Detector(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& plan_options = {},
           const DetectorOptions& options = {});

  /// In the image's pixels and clipped to it, with the best score first.
  std::vector<Detection> detect(const Image& image);

  const Plan& plan() const { return runner_.plan(); }
  const Labels& labels() const { return labels_; }
  const StageTimes& last_times() const { return times_; }

 private:
  std::vector<Detection> read_detections(const Placement& placement) const;

  std::string model_path_;
  Labels labels_;
  Runner runner_;
  Head head_;
  bool agnostic_nms_;
  Tensor input_;
  std::vector<Tensor> outputs_;
  StageTimes times_;
};

}  // namespace anyfer
