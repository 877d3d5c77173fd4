#include "api/detections.hpp"
#include "api/handles.hpp"
#include "api/images.hpp"
#include "api/options.hpp"
#include "vision/detector.hpp"
#include "vision/image_file.hpp"

using namespace anyfer;
using namespace anyfer::api;

/// A Detector on each device, which the calling threads take in turns.
struct anyfer_detector {  // NOLINT(readability-identifier-naming)
  anyfer_detector(std::shared_ptr<Model> model, const DeviceGroup& group, const PlanOptions& planning,
                  const DetectorOptions& options)
      : model_(std::move(model)),
        scheduler_(
            add_detectors(group, planning, options), {},
            [this](size_t device, int, std::span<void* const> calls) { run(device, *static_cast<Call*>(calls[0])); },
            tell_user),
        labels_(std::make_shared<const Labels>(detectors_[0].labels())) {}

  anyfer_detections* detect(const anyfer_image& image) {
    Call call{image};
    Scheduler::Ticket ticket(&call);
    scheduler_.enter(ticket);
    const Device& device = detectors_[scheduler_.serve(ticket)].plan().device();
    return new anyfer_detections(std::move(call.objects), labels_, {image.width, image.height}, device.info().id);
  }

  const Labels& labels() const { return *labels_; }

 private:
  struct Call {
    anyfer_image image;
    Objects objects;
  };

  std::vector<Scheduler::Target> add_detectors(const DeviceGroup& group, const PlanOptions& planning,
                                               const DetectorOptions& options) {
    const Image blank(640, 480);
    std::vector<Scheduler::Target> targets;
    for (const std::shared_ptr<Device>& device : group.devices) {
      Detector& detector = detectors_.emplace_back(*model_, device, planning, options);
      targets.push_back({device->info().id});
      if (group.devices.size() > 1) targets.back().pace.item_ms = time_a_run([&] { detector.detect(blank); });
    }
    return targets;
  }

  void run(size_t device, Call& call) {
    Detector& detector = detectors_[device];
    const Image image = copy_of(call.image, detector.frame_memory());
    detector.find(std::array{&image}, std::array{&call.objects});
  }

  const std::shared_ptr<Model> model_;
  std::deque<Detector> detectors_;
  Scheduler scheduler_;
  const std::shared_ptr<const Labels> labels_;  ///< The results share them, and may outlive the detector.
};

anyfer_status anyfer_detector_create(const anyfer_model* model, const anyfer_device* device, const char* const* options,
                                     anyfer_detector** detector) {
  return create(detector, ANYFER_INVALID_MODEL, [&] {
    Options given(options);
    PlanOptions planning = given.take_defaults();
    planning.tune = given.take_tuning();
    const DetectorOptions detecting = given.take_detector_settings();
    given.refuse_the_rest();
    return new anyfer_detector(required(model, "model")->model, required(device, "device")->group, planning, detecting);
  });
}

const char* anyfer_detector_label(const anyfer_detector* detector, size_t index) {
  const std::string* label = detector ? item_at(detector->labels(), index) : nullptr;
  return label ? label->c_str() : nullptr;
}

anyfer_status anyfer_detector_run(anyfer_detector* detector, anyfer_image image, anyfer_detections** detections) {
  return create(detections, ANYFER_FAILED, [&] {
    check_image(image);
    return required(detector, "detector")->detect(image);
  });
}

anyfer_status anyfer_detector_run_file(anyfer_detector* detector, const char* path, anyfer_detections** detections) {
  return create(detections, ANYFER_FAILED, [&] {
    required(detector, "detector");
    const Image image = read_image(required(path, "path"));  // Before its turn, so that threads decode side by side.
    return detector->detect(view_of(image));
  });
}

void anyfer_detector_free(anyfer_detector* detector) { delete detector; }
