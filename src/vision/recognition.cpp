#include "vision/recognition.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/error.hpp"
#include "vision/heads/mobile_export.hpp"
#include "vision/image_input.hpp"
#include "vision/scoring.hpp"
#include "vision/settings.hpp"

namespace anyfer {
namespace {

/// Whether a softmax or a sigmoid is the last arithmetic on the way to the tensor.
bool holds_probabilities(const Network& network, std::string tensor) {
  static const std::set<std::string> movers{"Cast",     "Concat",         "DequantizeLinear", "Flatten",
                                            "Identity", "QuantizeLinear", "Reshape",          "Slice",
                                            "Squeeze",  "Transpose",      "Unsqueeze"};
  for (const Layer& layer : std::views::reverse(network.layers)) {
    if (std::ranges::count(layer.outputs, tensor) == 0) continue;
    if (!movers.contains(layer.type)) return layer.type.ends_with("Softmax") || layer.type.ends_with("Sigmoid");
    tensor = layer.inputs.at(0);
  }
  return false;
}

Signature signature_of(const Model& model, Runner& runner, const DetectorOptions& options) {
  const ImageInput image = find_image_input(runner.plan().inputs());
  describe_images(runner);
  if (runner.is_segmented()) {
    runner.set_input(image.index, Tensor(runner.plan().inputs()[image.index].type));
    runner.run();
  }
  Signature signature{image.size, runner.outputs(), model.network().metadata, options, {}, image.is_channels_last};
  for (const auto& [name, type] : signature.outputs) {
    if (image.batch > 1 && (type.shape.empty() || type.shape[0] != image.batch)) {
      fail("the output '{}' is {}, which is not one item for each of {} images", name, to_string(type), image.batch);
    }
    signature.are_probabilities.push_back(holds_probabilities(model.network(), name));
  }
  if (!options.labels && signature.metadata.contains("names")) {
    signature.options.labels = in_context("cannot read the class names in its metadata (--labels replaces them)",
                                          [&] { return parse_names(signature.value_of("names")); });
  }
  return signature;
}

/// Each of the two takes from the other what it lacks, and the options win.
void reconcile(Head& head, DetectorOptions& options) {
  const auto settle = [](auto& own, auto& option) {
    own = option.value_or(own);
    option = own;
  };
  InputConvention& convention = head.convention;
  if (options.agnostic_nms.value_or(false) && !options.iou && head.iou >= 1) {
    fail("the {} head uses no NMS, so --agnostic-nms needs --iou", head.name);
  }
  if (options.task && options.task != head.task) fail("the {} head does not serve that --task", head.name);
  settle(convention.fit, options.fit);
  if (convention.fit == Fit::center || convention.fit == Fit::corner) {
    settle(convention.pad_value, options.pad_value);
  } else if (options.pad_value) {
    fail("the image is not padded for the {} head, so --pad-value needs --pad", head.name);
  }
  settle(head.name, options.head);
  settle(head.task, options.task);
  settle(head.confidence, options.confidence);
  settle(head.iou, options.iou);
  settle(head.max_results, options.max_results);
  settle(head.score_function, options.score_function);
  settle(convention.is_bgr, options.is_bgr);
  settle(convention.mean, options.mean);
  settle(convention.deviation, options.deviation);
  if (head.task == Task::pose) settle(head.keypoint_shape, options.keypoint_shape);
  settle(head.is_agnostic, options.agnostic_nms);
  options.aggregate_labels = options.aggregate_labels.value_or(false);

  if (!options.labels) options.labels = head.labels.empty() ? default_labels(head.class_count) : head.labels;
  Labels& labels = *options.labels;
  // A list of labels often starts with one for the background.
  if (head.first_class > 0 && labels.size() == head.first_class + head.class_count) labels.erase(labels.begin());
  if (labels.size() != head.class_count) {
    fail("the model has {} classes, but {} names {}", head.class_count, options.labels_path.value_or("its metadata"),
         labels.size());
  }
}

}  // namespace

Recognition recognise(const Model& model, Runner& runner, const DetectorOptions& options) {
  const DetectorOptions given = with_stored_settings(options, model.network().metadata);
  return in_context(model.path(), [&] {
    const Signature signature = signature_of(model, runner, given);
    Recognition recognition{for_exported_form(recognise_head(in_usual_form(signature)), signature), signature.options};
    const std::vector<Port>& inputs = runner.plan().inputs();
    if (const DType dtype = inputs[find_image_input(inputs).index].type.dtype; !is_float(dtype)) {
      recognition.head.convention.mean.fill(dtype == DType::i8 ? 128 : 0);
      recognition.head.convention.deviation = {1, 1, 1};
    }
    reconcile(recognition.head, recognition.settings);
    const Scoring check_of_classes(recognition.settings);
    return recognition;
  });
}

}  // namespace anyfer
