#pragma once

#include "runtime/runner.hpp"
#include "vision/detector_options.hpp"
#include "vision/labels.hpp"
#include "vision/postprocessor.hpp"
#include "vision/preprocessor.hpp"

namespace anyfer {

/// In milliseconds. Preprocessing includes the upload, and postprocessing the download.
struct StageTimes {
  double preprocess = 0, inference = 0, postprocess = 0;
};

/// Finds objects with one model on one device. One thread uses it at a time, and errors name the model's file.
class Detector {
 public:
  /// An input of unknown size for which `plan_options` has no shape gets the size it was exported at, or else 640x640.
  Detector(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& plan_options = {},
           const DetectorOptions& options = {});

  /// The pinned memory from which frames are uploaded. An image that is decoded into it is never copied on the host.
  /// It holds one image at a time, and detecting in any other overwrites it.
  PixelLender frame_memory();

  /// In the image's pixels and clipped to it, with the best score first. They are valid until the next call.
  /// It waits for the device once, or after each stage if `times` are wanted.
  const std::vector<Detection>& detect(const Image& image, StageTimes* times = nullptr);

  const Plan& plan() const { return runner_.plan(); }
  const Labels& labels() const { return labels_; }

 private:
  void bind_outputs();

  std::string model_path_;
  Labels labels_;
  Runner runner_;
  Head head_;
  Preprocessor preprocessor_;
  Postprocessor postprocessor_;
  bool is_confirmed_;
};

}  // namespace anyfer
