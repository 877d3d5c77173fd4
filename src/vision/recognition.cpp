#include "vision/recognition.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "vision/heads/mobile_export.hpp"
#include "vision/image_input.hpp"
#include "vision/layer_facts.hpp"
#include "vision/scoring.hpp"
#include "vision/settings.hpp"

namespace anyfer {
namespace {

/// Runs a model on a test image when its outputs are first asked for.
class Trial {
 public:
  explicit Trial(Runner& runner) : runner_(runner) {}

  void run() {
    if (std::exchange(has_run_, true)) return;
    const ImageInput image = find_image_input(runner_.plan().inputs());
    runner_.set_input(image.index, test_image(runner_.plan().inputs()[image.index].type, image.batch));
    runner_.run();
  }

  /// Of the first image, as f32.
  Tensor output(size_t index) {
    run();
    if (outputs_.contains(index)) return outputs_[index];
    TensorType type = runner_.outputs()[index].type;
    if (find_image_input(runner_.plan().inputs()).batch > 1) type.shape[0] = 1;
    Tensor first(type);
    if (first.count() > 0) runner_.stream().download(first.bytes(), runner_.output_address(index));
    return outputs_[index] = first.converted(DType::f32);
  }

 private:
  /// Faint noise about a middle grey, so that no object is seen and yet no two places are alike. The rest of
  /// a batch is blank.
  static Tensor test_image(const TensorType& type, int batch) {
    const float scale = is_float(type.dtype) ? 1.F / 255 : 1, darkest = type.dtype == DType::i8 ? -32 : 96;
    Tensor image({DType::f32, type.shape});
    uint32_t state = 1;
    for (float& value : image.values<float>().first(type.count() / batch)) {
      state = state * 1664525 + 1013904223;
      value = (darkest + static_cast<float>(state >> 27)) * scale;
    }
    return image.converted(type.dtype);
  }

  Runner& runner_;
  bool has_run_ = false;
  std::map<size_t, Tensor> outputs_;
};

/// It is valid as long as the arguments are.
Signature signature_of(const Model& model, Runner& runner, Trial& trial, const DetectorOptions& options) {
  const ImageInput image = find_image_input(runner.plan().inputs());
  describe_images(runner);
  if (runner.is_segmented()) trial.run();
  Signature signature{
      .input = image.size,
      .outputs = runner.outputs(),
      .metadata = model.network().metadata,
      .options = options,
      .is_channels_last = image.is_channels_last,
      .has_batch_axis = image.has_batch_axis,
      .has_pixel_mask = image.mask.has_value(),
      .has_scale_factor = std::ranges::any_of(runner.plan().inputs(), is_scale_factor),
      .is_segmented = runner.is_segmented(),
      .decodes_as_yolo_v7 = decodes_as_yolo_v7(model.network()),
      .batch = image.batch,
      .sample = [&trial](size_t output) { return trial.output(output); },
      .count_classes = [&] { return count_classes_chosen_among(model.network(), runner.plan().inputs()); }};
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

/// A model that takes bytes, or that begins by dividing by 255, normalises its image itself.
void leave_to_model(InputConvention& convention, const Network& network, const Port& image) {
  const OwnPreprocessing own = find_own_preprocessing(network, image.name);
  if (is_float(image.type.dtype) && !own.divides_by_255) return;
  convention.mean.fill(image.type.dtype == DType::i8 ? 128 : 0);
  convention.deviation = {1, 1, 1};
  // The YOLOs that divide by 255 learn from RGB, so their reversal is for OpenCV's images. Others may reverse RGB.
  convention.is_bgr |= own.divides_by_255 && own.reverses_channels;
}

/// Gives the head its count of classes if the model does not tell it, and the settings their labels.
void settle_labels(Recognition& recognition) {
  // A model that does not tell its classes gets numbers for more than any public data set of boxes but V3Det has.
  constexpr int kUncountedClasses = 2000;
  Head& head = recognition.head;
  DetectorOptions& options = recognition.settings;
  if (!options.labels && !head.labels.empty()) options.labels = head.labels;
  if (!options.labels) {
    options.labels = head.task == Task::classify ? std::nullopt : coco_labels(head.class_count);
    recognition.are_names_assumed = options.labels.has_value();
    recognition.note_on_names =
        text("the model names no classes, so {}; --labels takes a file with one name a line",
             options.labels ? text("COCO's names are assumed for its {}", head.class_count) : "they are numbered");
    if (!options.labels) options.labels = numbered_labels(head.class_count > 0 ? head.class_count : kUncountedClasses);
  }
  Labels& labels = *options.labels;
  const int64_t spare = std::ssize(labels) - head.class_count;
  if (head.class_count > 0 && (spare == 1 || (spare > 1 && head.takes_spare_labels)) && !head.has_background_class &&
      names_no_object(labels[0])) {
    labels.erase(labels.begin());
  }
  if (head.class_count == 0 || (head.takes_spare_labels && spare > 0))
    head.class_count = static_cast<int>(labels.size());
  if (std::ssize(labels) != head.class_count) {
    fail("the model has {} classes, but {} names {}", head.class_count, options.labels_path.value_or("its metadata"),
         std::ssize(labels));
  }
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
  convention.is_masked = convention.is_masked && convention.fit == Fit::corner;
  if (convention.is_masked) {
    if (options.pad_value) fail("the {} head masks its padding, so it takes no --pad-value", head.name);
  } else if (convention.fit == Fit::center || convention.fit == Fit::corner) {
    settle(convention.pad_value, options.pad_value);
  } else if (options.pad_value) {
    fail("the image is not padded for the {} head, so --pad-value needs --pad", head.name);
  }
  if (convention.fit != Fit::crop) {
    settle(convention.is_cubic, options.is_cubic);
  } else if (options.is_cubic) {
    fail("a cropped image is resized by a filter of its own, so --resize needs another --pad");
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
}

std::map<std::string, std::string> differences(const DetectorOptions& settings, Head head) {
  DetectorOptions usual{.labels = settings.labels, .anchors = settings.anchors};
  reconcile(head, usual);
  std::map<std::string, std::string> changed;
  for (const Setting& setting : all_settings()) {
    const std::string value = setting.print(settings).value_or("");
    if (!value.empty() && value != setting.print(usual)) changed[setting.name] = value;
  }
  return changed;
}

}  // namespace

Recognition recognise(const Model& model, Runner& runner, const DetectorOptions& options) {
  const DetectorOptions given = with_stored_settings(options, model.network().metadata);
  try {
    Trial trial(runner);
    const Signature signature = signature_of(model, runner, trial, given);
    Recognition recognition{for_exported_form(recognise_head(in_usual_form(signature)), signature), signature.options};
    if (const float step = model.quantised_layers() > 0 ? coarsest_score_step(model.network()) : 0;
        step > kCoarsestScoreStep) {
      refuse_shared_scale(step);
    }
    const std::vector<Port>& inputs = runner.plan().inputs();
    leave_to_model(recognition.head.convention, model.network(), inputs[find_image_input(inputs).index]);
    const Head usual = recognition.head;
    reconcile(recognition.head, recognition.settings);
    recognition.changed_settings = differences(recognition.settings, usual);
    settle_labels(recognition);
    const Scoring check_of_classes(recognition.settings);
    return recognition;
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(model.path() + ": ")) throw;  // The runner names the model itself.
    fail("{}: {}", model.path(), error.what());
  }
}

}  // namespace anyfer
