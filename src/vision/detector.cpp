#include "vision/detector.hpp"

#include <algorithm>
#include <charconv>

#include "core/error.hpp"
#include "core/stopwatch.hpp"

namespace anyfer {
namespace {

constexpr int kDefaultSide = 640;

/// The user's or else the model's; empty if neither has any.
Labels given_labels(const Model& model, const DetectorOptions& options) {
  if (options.labels_path) return read_labels(*options.labels_path);
  const auto& metadata = model.network().metadata;
  if (!metadata.contains("names")) return {};
  return in_context(model.path() + ": cannot read the class names in its metadata (--labels replaces them)",
                    [&] { return parse_names(metadata.at("names")); });
}

void require_one_image(const std::vector<Port>& inputs) {
  if (inputs.size() != 1) fail("a detector has one input, but this model has {}", inputs.size());
  const auto& [dtype, shape] = inputs[0].type;
  if ((dtype != DType::f32 && dtype != DType::f16) || shape.size() != 4 || std::ranges::count(shape, 0) > 0 ||
      (shape[1] != Image::kChannels && shape[1] != kUnknownDim)) {
    fail("a detector's input is f32 or f16 [N, 3, H, W], but '{}' is {}", inputs[0].name, to_string(inputs[0].type));
  }
}

/// Ultralytics stores "[height, width]" under "imgsz".
Size exported_size(const std::map<std::string, std::string>& metadata) {
  const std::string sides = metadata.contains("imgsz") ? metadata.at("imgsz") : "";
  const auto side_after = [&](char mark) {
    const size_t start = std::min(sides.find_first_not_of(std::string{mark, ' '}, sides.find(mark)), sides.size());
    int side = 0;
    std::from_chars(sides.data() + start, sides.data() + sides.size(), side);
    return side > 0 ? side : kDefaultSide;
  };
  return {.width = side_after(','), .height = side_after('[')};
}

PlanOptions options_for_images(const Model& model, PlanOptions options) {
  in_context(model.path(), [&] { require_one_image(model.network().inputs); });
  const Port& input = model.network().inputs[0];
  const Size size = exported_size(model.network().metadata);
  const Shape fallback{1, Image::kChannels, size.height, size.width};
  Shape shape = model.input_shapes({})[0];
  for (size_t axis = 0; axis < std::min(shape.size(), fallback.size()); ++axis) {
    // An engine that was compiled for a batch still gets one image at a time.
    if (axis == 0) shape[axis] = input.type.shape[axis];
    if (shape[axis] == kUnknownDim) shape[axis] = fallback[axis];
  }
  options.shapes.try_emplace(input.name, shape);
  return options;
}

Head head_of(const Model& model, Runner& runner, size_t label_count) {
  const Plan& plan = runner.plan();
  require_one_image(plan.inputs());
  const Shape& shape = plan.inputs()[0].type.shape;
  const Size input{static_cast<int>(shape[3]), static_cast<int>(shape[2])};
  if (runner.is_segmented()) {
    runner.set_input(0, Tensor(plan.inputs()[0].type));
    runner.run();
  }
  return recognise_head({input, runner.outputs(), model.network().metadata, label_count});
}

Head with_options(Head head, const DetectorOptions& options) {
  if (options.agnostic_nms && !options.iou && head.iou >= 1) {
    fail("{} uses no NMS, so --agnostic-nms needs --iou", head.family);
  }
  head.confidence = options.confidence.value_or(head.confidence);
  head.iou = options.iou.value_or(head.iou);
  head.convention.fit = options.fit.value_or(head.convention.fit);
  if (options.pad_value && head.convention.fit == Fit::stretch) {
    fail("{} takes a stretched image, so --pad-value needs --pad", head.family);
  }
  head.convention.pad_value = options.pad_value.value_or(head.convention.pad_value);
  return head;
}

}  // namespace

Detector::Detector(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& plan_options,
                   const DetectorOptions& options)
    : model_path_(model.path()),
      labels_(given_labels(model, options)),
      runner_(model, device, options_for_images(model, plan_options)),
      head_(in_context(model_path_, [&] { return with_options(head_of(model, runner_, labels_.size()), options); })),
      preprocessor_(device, runner_, head_.convention),
      postprocessor_(device, head_, options.agnostic_nms),
      is_confirmed_(!head_.confirm) {
  if (labels_.empty()) labels_ = default_labels(head_.class_count);
  if (labels_.size() != head_.class_count) {
    fail("{}: the model has {} classes, but {} names {}", model_path_, head_.class_count,
         options.labels_path.value_or("its metadata"), labels_.size());
  }
  in_context(model_path_, [&] { bind_outputs(); });
}

PixelLender Detector::frame_memory() {
  return [this](size_t bytes) { return preprocessor_.lend(bytes); };
}

const std::vector<Detection>& Detector::detect(const Image& image, StageTimes* times) {
  Stopwatch stopwatch;
  const auto end_stage = [&](double StageTimes::* stage) {
    if (!times) return;
    runner_.stream().synchronise();
    times->*stage = stopwatch.lap();
  };

  const Placement placement = preprocessor_.start(image);
  end_stage(&StageTimes::preprocess);
  runner_.start();
  end_stage(&StageTimes::inference);
  return in_context(model_path_, [&]() -> const std::vector<Detection>& {
    if (!is_confirmed_) head_.confirm(runner_.output(0));
    is_confirmed_ = true;
    if (runner_.is_segmented()) bind_outputs();
    const std::vector<Detection>& detections = postprocessor_.run(runner_.stream(), placement);
    end_stage(&StageTimes::postprocess);
    return detections;
  });
}

void Detector::bind_outputs() {
  std::vector<Address> addresses(runner_.outputs().size());
  for (size_t index = 0; index < addresses.size(); ++index) addresses[index] = runner_.output_address(index);
  postprocessor_.bind(runner_.outputs(), addresses);
}

}  // namespace anyfer
