#include "api/detections.hpp"

#include <algorithm>

#include "api/calls.hpp"
#include "api/images.hpp"
#include "vision/paint.hpp"

using namespace anyfer;
using namespace anyfer::api;

anyfer_detections::anyfer_detections(Objects found, std::shared_ptr<const Labels> names, Size image, std::string device)
    : objects(std::move(found)), labels(std::move(names)), device_(std::move(device)) {
  info = {image.width, image.height, device_.c_str()};
  for (const Object& object : objects) described.push_back(describe(object));
}

anyfer_detection anyfer_detections::describe(const Object& object) {
  const auto [x1, y1, x2, y2] = object.box;
  anyfer_detection it{x1, y1, x2, y2, object.score, object.class_index, labels->at(object.class_index).c_str()};
  if (!object.keypoints.empty()) {
    std::vector<anyfer_point>& points = points_.emplace_back();
    for (const Keypoint& point : object.keypoints) points.push_back({point.x, point.y, point.score});
    it.keypoints = points.data();
    it.keypoint_count = points.size();
  }
  if (!object.corners.empty()) {
    std::vector<anyfer_point>& points = points_.emplace_back();
    for (const Point& point : object.corners) points.push_back({point.x, point.y, 1});
    it.corners = points.data();
  }
  if (const Mask& mask = object.mask; !mask.bits.empty()) {
    const std::vector<uint8_t>& covers = masks_.emplace_back(mask.bits.begin(), mask.bits.end());
    it.mask = {mask.left, mask.top, mask.width, mask.height, covers.data()};
  }
  return it;
}

const anyfer_detection* anyfer_detections_get(const anyfer_detections* detections, size_t index) {
  return detections ? item_at(detections->described, index) : nullptr;
}

const anyfer_detections_info* anyfer_detections_describe(const anyfer_detections* detections) {
  return detections ? &detections->info : nullptr;
}

anyfer_status anyfer_detections_paint(const anyfer_detections* detections, anyfer_image image, uint8_t* painted) {
  return guarded(ANYFER_FAILED, [&] {
    const anyfer_detections_info& info = required(detections, "detections")->info;
    required(painted, "painted");
    Image canvas = to_read(image).copy();
    if (image.width != info.width || image.height != info.height) {
      refuse("the objects are those of an image of {} by {}, not {} by {}", info.width, info.height, image.width,
             image.height);
    }
    paint(canvas, detections->objects, *detections->labels);
    for (int y = 0; y < image.height; ++y) {
      std::copy_n(canvas.row(y), canvas.row_bytes(), painted + y * image.row_bytes);
    }
  });
}

void anyfer_detections_free(anyfer_detections* detections) { delete detections; }
