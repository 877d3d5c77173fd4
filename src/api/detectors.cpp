#include <algorithm>

#include "api/handles.hpp"
#include "api/options.hpp"
#include "vision/detector.hpp"
#include "vision/image_file.hpp"

using namespace anyfer;
using namespace anyfer::api;

// NOLINTBEGIN(readability-identifier-naming): the names are C's.

struct anyfer_detections {
  std::deque<std::string> strings;
  std::vector<anyfer_detection> objects;
  anyfer_detections_info info{};
};

/// A Detector on each device, which the calling threads take in turns.
struct anyfer_detector {
  /// Gives the image, in the memory that it is lent if it can.
  using Source = std::function<Image(const PixelLender& lend)>;

  anyfer_detector(Model& model, const DeviceGroup& group, const PlanOptions& planning, const DetectorOptions& options)
      : scheduler_(
            add_detectors(model, group, planning, options), {},
            [this](size_t device, int, std::span<void* const> calls) { run(device, *static_cast<Call*>(calls[0])); },
            tell_user) {}

  anyfer_detections* detect(const Source& source) {
    Call call{source};
    Scheduler::Ticket ticket(&call);
    scheduler_.enter(ticket);
    scheduler_.serve(ticket);
    return call.found.release();
  }

 private:
  struct Call {
    const Source& source;
    std::unique_ptr<anyfer_detections> found;
  };

  std::vector<Scheduler::Target> add_detectors(Model& model, const DeviceGroup& group, const PlanOptions& planning,
                                               const DetectorOptions& options) {
    const Image blank(640, 480);
    std::vector<Scheduler::Target> targets;
    for (const std::shared_ptr<Device>& device : group.devices) {
      Detector& detector = detectors_.emplace_back(model, device, planning, options);
      targets.push_back({device->info().id});
      if (group.devices.size() > 1) targets.back().pace.item_ms = time_a_run([&] { detector.detect(blank); });
    }
    return targets;
  }

  void run(size_t device, Call& call) {
    Detector& detector = detectors_[device];
    const Image image = call.source(detector.frame_memory());
    auto found = std::make_unique<anyfer_detections>();
    const auto keep = [&](const std::string& string) { return found->strings.emplace_back(string).c_str(); };
    found->info = {image.width(), image.height(), keep(detector.plan().device().info().id)};
    for (const Detection& object : detector.detect(image)) {
      const auto [x1, y1, x2, y2] = object.box;
      found->objects.push_back(
          {x1, y1, x2, y2, object.score, object.class_index, keep(detector.labels()[object.class_index])});
    }
    call.found = std::move(found);
  }

  std::deque<Detector> detectors_;
  Scheduler scheduler_;
};

// NOLINTEND(readability-identifier-naming)

anyfer_status anyfer_detector_create(const anyfer_model* model, const anyfer_device* device, const char* const* options,
                                     anyfer_detector** detector) {
  return create(detector, ANYFER_INVALID_MODEL, [&] {
    Options given(options);
    PlanOptions planning = given.take_defaults();
    planning.tune = given.take_tuning();
    DetectorOptions detecting;
    detecting.confidence = given.take_number("conf", 0, 1);
    detecting.iou = given.take_number("iou", 0, 1);
    detecting.agnostic_nms = given.take_integer("agnostic_nms", 0, 1) == 1;
    detecting.labels_path = given.take("labels");
    given.refuse_the_rest();
    return new anyfer_detector(*required(model, "model")->model, required(device, "device")->group, planning,
                               detecting);
  });
}

anyfer_status anyfer_detector_run(anyfer_detector* detector, const uint8_t* pixels, int32_t width, int32_t height,
                                  size_t row_bytes, anyfer_detections** detections) {
  return create(detections, ANYFER_FAILED, [&] {
    required(pixels, "pixels");
    if (width < 1 || height < 1 || row_bytes / Image::kChannels < width) {
      refuse("an image of {} by {} pixels cannot have rows of {} bytes", width, height, row_bytes);
    }
    return required(detector, "detector")->detect([&](const PixelLender& lend) {
      Image image(width, height, lend);
      for (int y = 0; y < height; ++y) std::copy_n(pixels + y * row_bytes, image.row_bytes(), image.row(y));
      return image;
    });
  });
}

anyfer_status anyfer_detector_run_file(anyfer_detector* detector, const char* path, anyfer_detections** detections) {
  return create(detections, ANYFER_FAILED, [&] {
    required(detector, "detector");
    const Image image = read_image(required(path, "path"));  // Before its turn, so that threads decode side by side.
    return detector->detect([&](const PixelLender& lend) { return image.copy(lend); });
  });
}

void anyfer_detector_free(anyfer_detector* detector) { delete detector; }

const anyfer_detection* anyfer_detections_get(const anyfer_detections* detections, size_t index) {
  return detections ? item_at(detections->objects, index) : nullptr;
}

const anyfer_detections_info* anyfer_detections_describe(const anyfer_detections* detections) {
  return detections ? &detections->info : nullptr;
}

void anyfer_detections_free(anyfer_detections* detections) { delete detections; }
