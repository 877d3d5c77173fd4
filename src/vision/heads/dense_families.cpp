#include "vision/heads/dense_families.hpp"

namespace anyfer {
namespace {

std::vector<DenseFamily> list_dense_families() {
  using enum Role;
  using enum CellCoding::Form;
  constexpr InputConvention kNanoDet{
      .pad_value = 0, .is_bgr = true, .mean = {103.53F, 116.28F, 123.675F}, .deviation = {57.375F, 57.12F, 58.395F}};
  InputConvention stretched = kNanoDet;
  stretched.fit = Fit::stretch;

  const Head scrfd{.name = "scrfd",
                   .convention = {.fit = Fit::corner,
                                  .rounding = SideRounding::down,
                                  .pad_value = 0,
                                  .mean = {127.5, 127.5, 127.5},
                                  .deviation = {128, 128, 128}},
                   .confidence = 0.5F,
                   .iou = 0.4F};
  const Head yolo_face{.name = "yolov5-face", .confidence = 0.6F, .iou = 0.5F};
  static constexpr CellCoding kYoloPose{
      .form = squared_sigmoids, .point_unit = 2, .point_origin = -0.5F, .are_points_in_strides = true};
  const auto yolo_v5 = [](Head head, std::vector<float> anchor_sizes) {
    return DenseFamily{
        .head = std::move(head),
        .parts = {box, objectness, classes, stated_points},
        .coding = kYoloPose,
        .anchors = 3,
        .is_anchor_major = true,
        .anchor_sizes = std::move(anchor_sizes),
        .takes_logits = true,
        .mark = Mark::never_shown,
        .doubt =
            "its boxes are not decoded, and the file lacks the anchors to do that: give --head yolov5-undecoded if "
            "it is a YOLOv5 or a YOLOv7-tiny with the usual ones, or --head yolov7-undecoded for a larger YOLOv7; "
            "--anchors takes others"};
  };
  // Generalised focal loss: NanoDet and its kin differ in a cell's origin and in their input, which no output shows.
  const auto focal = [](Head head, float origin, Mark mark) {
    const bool is_nanodet = head.name != "picodet";
    head.is_multi_label = true;
    return DenseFamily{.head = std::move(head),
                       .parts = {classes, box},
                       .coding = {distributions, origin},
                       .box_widths = {4 * 8, 4 * 11},
                       .clips_corners = is_nanodet,
                       .mark = mark};
  };

  return {
      {.head = {.name = "yunet",
                .convention = {.fit = Fit::corner, .pad_value = 0, .is_bgr = true, .deviation = {1, 1, 1}},
                .confidence = 0.6F,
                .iou = 0.3F},
       .parts = {face, objectness, box, face_points},
       .coding = {logarithms},
       .takes_root = true},
      {.head = scrfd, .parts = {face, box, face_points}, .optional_parts = 1, .coding = {distances}, .anchors = 2},
      {.head = {.name = "retinaface",
                .convention = {.fit = Fit::corner,
                               .pad_value = 0,
                               .is_bgr = true,
                               .mean = {104, 117, 123},
                               .deviation = {1, 1, 1}},
                .confidence = 0.6F,
                .iou = 0.4F},
       .parts = {box, face_or_not, face_points},
       .coding = {logarithms, 0.5F, 0.1F, 0.2F, 0.1F, 0.5F},
       .anchors = 2,
       .anchor_sizes = {16, 16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 512},
       .takes_logits = true},
      {.head = yolo_face,
       .parts = {box, objectness, face_points, face},
       .coding = {decoded},
       .anchors = 3,
       .is_anchor_major = true},
      {.head = yolo_face,
       .parts = {box, objectness, face_points, face},
       .coding = {squared_sigmoids},
       .anchors = 3,
       .is_anchor_major = true,
       .anchor_sizes = {4, 5, 8, 10, 13, 16, 23, 29, 43, 55, 73, 105, 146, 217, 231, 300, 335, 433},
       .takes_logits = true},
      {.head = {.name = "yolov7-face", .iou = 0.45F},
       .parts = {box, objectness, face, scored_face_points},
       .coding = kYoloPose,
       .anchors = 3,
       .is_anchor_major = true,
       .anchor_sizes = {4, 5, 6, 8, 10, 12, 15, 19, 23, 30, 39, 52, 72, 97, 123, 164, 209, 297},
       .takes_logits = true},
      yolo_v5({.name = "yolov5-undecoded", .iou = 0.45F},
              {10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326}),
      yolo_v5({.name = "yolov7-undecoded", .scores_by_objectness = true, .iou = 0.45F},
              {12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401}),
      {.head = {.name = "yolov8-undecoded", .iou = 0.7F},
       .parts = {box, classes, stated_points, sum_of_classes},
       .optional_parts = 1,
       .coding = {.form = distributions, .origin = 0.5F, .point_unit = 2},
       .box_widths = {4 * 16},
       .takes_logits = true},
      focal({.name = "picodet", .convention = kImageNet, .confidence = 0.5F, .iou = 0.6F}, 0.5F, Mark::paddle_names),
      focal({.name = "nanodet", .convention = kNanoDet, .confidence = 0.35F, .iou = 0.6F}, 0.5F,
            Mark::three_levels_apart),
      focal({.name = "nanodet-plus", .convention = stretched, .confidence = 0.35F, .iou = 0.6F}, 0,
            Mark::four_levels_joined),
  };
}

}  // namespace

std::span<const DenseFamily> dense_families() {
  static const std::vector<DenseFamily> families = list_dense_families();
  return families;
}

std::vector<std::string> dense_head_names() {
  std::vector<std::string> names;
  for (const DenseFamily& family : dense_families()) {
    if (names.empty() || names.back() != family.head.name) names.push_back(family.head.name);
  }
  return names;
}

}  // namespace anyfer
