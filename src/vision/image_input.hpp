#pragma once

// How a model takes its images: in one input, and perhaps with others that only describe them.

#include "runtime/runner.hpp"
#include "vision/letterbox.hpp"

namespace anyfer {

struct ImageInput {
  size_t index = 0;
  bool is_channels_last = false;
  int batch = 0;
  Size size;  ///< This and the batch are kUnknownDim where the model leaves them open.
  bool is_grey = false;
  std::optional<size_t> mask;  ///< The input that tells pixels from padding.
  bool has_batch_axis = true;  ///< If not, it is [3, H, W], as torchvision's detectors take an image.
};

/// Of PaddleDetection's exports: [N, 2], by which they divide their boxes.
bool is_scale_factor(const Port& input);

/// Fails unless the model takes images and nothing that we cannot give.
ImageInput find_image_input(const std::vector<Port>& inputs);

/// Gives open dimensions the size that the model was exported at, or else 640x640. Fails on a batch of which a
/// model with NMS inside would leave some images out.
PlanOptions options_for_images(const Model& model, PlanOptions options);

/// Fails on a model whose shapes depend on the data, unless its export states a batch as large as the runner's.
void require_batches(const Model& model, const Runner& runner);

/// Makes a model's inputs from the results of Letterbox and their framings, one for each item: the images, and then the
/// mask if the convention has one.
std::vector<NamedValue> finish_images(const std::vector<Port>& inputs, const InputConvention& convention,
                                      std::vector<Value> images, std::span<const Value> framings);

/// Sets all inputs but the images', for images that fill their input.
void describe_images(Runner& runner);

}  // namespace anyfer
