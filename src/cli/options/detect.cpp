#include "cli/options/options.hpp"

namespace anyfer::cli {
namespace {

void add_detector_options(CLI::App& app, DetectorOptions& options) {
  app.add_option("--conf", options.confidence, "Keep scores above this (default: YOLO 0.25, YOLOX 0.3, DETR 0.9)")
      ->option_text("0..1")
      ->check(between(0, 1));
  app.add_option("--iou", options.iou,
                 "Drop boxes that overlap a better one by more (default: YOLOv8 0.7, YOLOv5 and "
                 "YOLOX 0.45, DETR none)")
      ->option_text("0..1")
      ->check(between(0, 1));
  app.add_flag("--agnostic-nms", options.agnostic_nms, "Let boxes of different classes suppress each other");
  app.add_option_function<std::string>(
         "--pad", [&](const std::string& word) { options.fit = word == "center" ? Fit::center : Fit::corner; },
         "Where the image lies in the padded input (default: as the model was trained)")
      ->option_text("center|corner")
      ->transform(CLI::IsMember(Words{"center", "corner"}, CLI::ignore_case));
  app.add_option("--pad-value", options.pad_value, "The padding's grey level (default: 114)")
      ->option_text("0..255")
      ->check(between(0, 255));
  app.add_option("--labels", options.labels_path, "Class names, one a line (default: the model's own)")
      ->option_text("FILE");
}

void add_detect_options(CLI::App& app, DetectArguments& arguments) {
  app.description("Find objects in images, and print 'x1 y1 x2 y2: label score'");
  app.add_option("SOURCE", arguments.sources, "JPEG, PNG or WebP images")->option_text("...")->required();
  app.add_option("-m,--model", arguments.model,
                 "A YOLOv5, v8, v10, 11, 26, YOLOX or DETR model (default: DETR-ResNet-50)")
      ->option_text("MODEL");
  app.add_option("-o,--output", arguments.output, "Paint the boxes: a .jpg, .png or .webp file, or a folder")
      ->option_text("OUT");
  add_detector_options(app, arguments.detector);
  app.add_flag("--benchmark", arguments.benchmark, "Time decoding, preprocessing, inference and postprocessing");
  add_shared_options(app, arguments);
  app.footer(
      "Examples:\n"
      "  anyfer detect photo.jpg -o boxes.jpg\n"
      "  anyfer detect -m yolov8n.onnx -d cuda --conf 0.5 --json *.jpg -o painted");
}

}  // namespace

Action declare_detect(CLI::App& app) { return bind_options(app, add_detect_options, detect); }

}  // namespace anyfer::cli
