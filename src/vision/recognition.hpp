#pragma once

#include "runtime/runner.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {

/// How a model is fed and read: as the options say, or else its engine file, its metadata and last its shapes.
struct Recognition {
  Head head;
  DetectorOptions settings;  ///< The same as options: all that apply to the head are set.
};

/// Sets the runner's inputs, and runs it if only that tells its outputs. Errors name the file.
Recognition recognise(const Model& model, Runner& runner, const DetectorOptions& options);

}  // namespace anyfer
