#include "quantise/trial.hpp"

#include <algorithm>

#include "core/stopwatch.hpp"
#include "quantise/agreement.hpp"
#include "vision/accuracy/coco_metric.hpp"
#include "vision/detector.hpp"
#include "vision/preprocessor.hpp"

namespace anyfer {
namespace {

/// The largest part that has the proportions of `shape`.
Rectangle middle_of(Size image, Size shape) {
  const auto fitted = [](int64_t side, int64_t over, int64_t under, int whole) {
    return static_cast<int>(std::min<int64_t>(ceil_div(side * over, under), whole));
  };
  const int width = fitted(image.height, shape.width, shape.height, image.width);
  const int height = fitted(image.width, shape.height, shape.width, image.height);
  return {(image.width - width) / 2, (image.height - height) / 2, {width, height}};
}

}  // namespace

struct Trial::PictureInputs {
  Runner runner;
  Recognition recognition;
  Preprocessor preprocessor;

  PictureInputs(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& options,
                const DetectorOptions& detector)
      : runner(model, device, options),
        recognition(recognise(model, runner, detector)),
        preprocessor(device, runner, recognition.head.convention) {}

  std::vector<Tensor> of(const Image& image) {
    preprocessor.start(std::vector(preprocessor.batch(), &image));
    std::vector<Tensor> inputs;
    for (const Port& port : runner.plan().inputs()) {
      const Address address = runner.input_address(inputs.size());
      runner.stream().download(inputs.emplace_back(port.type).bytes(), address);
    }
    return inputs;
  }
};

Trial::Trial(Model& model, std::shared_ptr<Device> device, PlanOptions options, ArraySamples arrays)
    : model_(model), device_(std::move(device)), options_(std::move(options)), arrays_(std::move(arrays)) {
  split(arrays_.samples.size());
  for (size_t i = 0; const Port& port : model.network().inputs)
    options_.shapes[port.name] = arrays_.samples[0][i++].shape();
}

Trial::Trial(Model& model, std::shared_ptr<Device> device, PlanOptions options, PictureSamples pictures,
             DetectorOptions detector)
    : model_(model),
      device_(std::move(device)),
      options_(options_for_images(model, std::move(options))),
      detector_(std::move(detector)),
      pictures_(std::move(pictures)) {
  split(pictures_.pictures.size());
  picture_inputs_ = std::make_unique<PictureInputs>(model, device_, options_, detector_);
  for (const Port& port : picture_inputs_->runner.plan().inputs()) options_.shapes[port.name] = port.type.shape;
}

Trial::~Trial() = default;

void Trial::split(size_t count) {
  constexpr size_t kPeriod = 5;
  if (count < 2) fail("quantising needs two samples or more, as some are held out to judge it; a few hundred are best");
  for (size_t i = 0; i < count; ++i) ((count - 1 - i) % kPeriod == 0 ? held_out_ : calibrating_).push_back(i);
}

std::vector<Tensor> Trial::inputs_of(size_t sample) {
  return picture_inputs_ ? picture_inputs_->of(pictures_.pictures[sample].load()) : arrays_.samples[sample];
}

Samples Trial::calibration_samples() {
  const auto whole = [this](size_t index) { return inputs_of(calibrating_[index]); };
  if (!picture_inputs_) return {calibrating_.size(), whole, whole};
  return {calibrating_.size(), whole, [this](size_t index) {
            const Image image = pictures_.pictures[calibrating_[index]].load();
            return picture_inputs_->of(image.crop(middle_of(image.size(), picture_inputs_->preprocessor.input_size())));
          }};
}

Comparison Trial::compare(Model& quantised, const QuantiseProgress& progress) {
  Comparison comparison;
  if (picture_inputs_) compare_boxes(quantised, progress, comparison);

  Runner before(model_, device_, options_), after(quantised, device_, options_);
  TensorAgreement agreement;
  for (size_t i = 0; i < (comparison.compares_boxes ? 1 : held_out()); ++i) {
    const std::vector<Tensor> inputs = inputs_of(held_out_[i]);
    before.run(inputs);
    after.run(inputs);
    for (size_t output = 0; output < before.outputs().size(); ++output)
      agreement.add(output, before.output(output), after.output(output));
    if (!comparison.compares_boxes) progress("comparing", i + 1, held_out());
  }
  if (!comparison.compares_boxes) comparison.agreement = agreement.value();

  // They take turns, and the best run counts, so that other work on the machine touches both alike.
  constexpr int kFewestRuns = 3, kMostRuns = 100, kMilliseconds = 1000;
  comparison.milliseconds = {INFINITY, INFINITY};
  const Stopwatch whole;
  for (int run = 0; run < kFewestRuns || (run < kMostRuns && whole.elapsed() < kMilliseconds); ++run) {
    for (int side = 0; Runner* runner : {&before, &after}) {
      const Stopwatch one;
      runner->run();
      comparison.milliseconds[side] = std::min(comparison.milliseconds[side], one.elapsed());
      ++side;
    }
  }
  return comparison;
}

void Trial::compare_boxes(Model& quantised, const QuantiseProgress& progress, Comparison& comparison) {
  const Recognition& usual = picture_inputs_->recognition;
  DetectorOptions options = detector_;
  options.confidence = kEvaluationConfidence;
  Detector before(model_, device_, options_, options), after(quantised, device_, options_, options);
  const bool is_labelled = pictures_.dataset && usual.settings.task != Task::classify;
  std::array<Dataset, 2> datasets;
  std::vector<std::optional<int>> matches;
  if (is_labelled) {
    matches = match_categories(before.labels(), *pictures_.dataset);
    datasets[0] = *pictures_.dataset;
    datasets[0].samples.clear();
    datasets[1] = datasets[0];
  }

  BoxAgreement agreement;
  for (size_t i = 0; i < held_out(); ++i) {
    const Image image = pictures_.pictures[held_out_[i]].load();
    std::array<std::vector<Detection>, 2> found;
    for (int side = 0; side < 2; ++side) {
      found[side] = (side == 0 ? before : after).detect(image);
      if (!is_labelled) continue;
      Sample& sample = datasets[side].samples.emplace_back(pictures_.dataset->samples[held_out_[i]]);
      fit_to_image(datasets[side], sample, image.size());
      for (const Detection& object : found[side]) {
        if (const std::optional<int> category = matches[object.class_index])
          sample.found.push_back(box_instance(object, *category));
      }
    }
    agreement.add(found[0], found[1], usual.head.confidence);
    progress("comparing", i + 1, held_out());
  }
  comparison.compares_boxes = agreement.value() && usual.settings.task != Task::classify;
  if (comparison.compares_boxes) comparison.agreement = *agreement.value();
  for (int side = 0; side < 2 && is_labelled; ++side)
    comparison.map[side] = measure_accuracy(datasets[side]).overall.metrics[0].value;
}

}  // namespace anyfer
