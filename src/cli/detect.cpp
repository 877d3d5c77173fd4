#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "cli/output_paths.hpp"
#include "cli/setup.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/stopwatch.hpp"
#include "vision/detector.hpp"
#include "vision/image_file.hpp"
#include "vision/paint.hpp"

namespace anyfer::cli {
namespace {

std::string default_model() {
  std::string path = cache_folder() + "/models/detr-resnet-50.onnx";
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    fail(
        "the default model {} is missing: name another with -m, or make it with `./dev demo` in a checkout or by "
        "giving that path to share/anyfer/default_model/export.py in the archive",
        path);
  }
  return path;
}

/// Whether `work` succeeded. If not, the error has been printed.
template <class Work>
bool attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    print_error(error.what());
    return false;
  }
}

/// What was found in one source.
struct Finding {
  std::string source;
  Size size;
  std::vector<Detection> detections;
  double decode_ms = 0;
  StageTimes times;
};

void print_as_json(const Finding& finding, const Detector& detector, bool with_times) {
  Json detections = Json::array();
  for (const auto& [box, class_index, score] : finding.detections) {
    detections.push_back({{"xyxy", {rounded(box.x1, 2), rounded(box.y1, 2), rounded(box.x2, 2), rounded(box.y2, 2)}},
                          {"class", class_index},
                          {"name", detector.labels()[class_index]},
                          {"score", rounded(score, 4)}});
  }
  Json result = {{"source", finding.source},
                 {"frame", 0},
                 {"width", finding.size.width},
                 {"height", finding.size.height},
                 {"device", detector.plan().device().info().id},
                 {"precision", name_of(detector.plan().precision())},
                 {"detections", detections}};
  if (with_times) {
    const StageTimes& times = finding.times;
    result["time_ms"] = {{"decode", rounded(finding.decode_ms, 3)},
                         {"preprocess", rounded(times.preprocess, 3)},
                         {"inference", rounded(times.inference, 3)},
                         {"postprocess", rounded(times.postprocess, 3)}};
  }
  print_json(result);
}

void print_as_text(const Finding& finding, const Detector& detector, const DetectArguments& arguments) {
  if (arguments.sources.size() > 1) print_result(finding.source + ":");
  for (const auto& [box, class_index, score] : finding.detections) {
    print_result(text("{:.1f} {:.1f} {:.1f} {:.1f}: {} {:.3f}", box.x1, box.y1, box.x2, box.y2,
                      detector.labels()[class_index], score));
  }
  if (finding.detections.empty()) print_note(finding.source + ": no objects found");
  if (arguments.benchmark) {
    const StageTimes& times = finding.times;
    print_note(text("{}: decode {:.2f} ms, preprocess {:.2f} ms, inference {:.2f} ms, postprocess {:.2f} ms",
                    finding.source, finding.decode_ms, times.preprocess, times.inference, times.postprocess));
  }
}

std::vector<std::string> checked_outputs(const DetectArguments& arguments, const std::string& model) {
  if (!arguments.output) return {};
  std::vector<std::string> outputs = painted_paths(arguments.sources, *arguments.output);
  refuse_to_overwrite(arguments.sources, outputs);
  refuse_to_overwrite({model, arguments.detector.labels_path.value_or("")}, outputs);
  return outputs;
}

std::unique_ptr<Detector> start_detector(const std::string& model, const DetectArguments& arguments) {
  const Setup setup = set_up(model, arguments);
  auto detector = std::make_unique<Detector>(*setup.model, setup.device(), setup.plan_options, arguments.detector);
  setup.announce(detector->plan());
  return detector;
}

}  // namespace

int detect(const DetectArguments& arguments) {
  const std::string model = arguments.model ? *arguments.model : default_model();
  const std::vector<std::string> outputs = checked_outputs(arguments, model);

  std::unique_ptr<Detector> detector;  // Waits for the first good image, so that a mistyped name fails at once.
  int exit_code = kExitDone;
  for (size_t index = 0; index < arguments.sources.size(); ++index) {
    const std::string& source = arguments.sources[index];
    Stopwatch stopwatch;
    std::optional<Image> image;
    if (!attempt([&] { image = read_image(source, detector ? detector->frame_memory() : PixelLender()); })) {
      exit_code = kExitFailed;
      continue;
    }
    Finding finding{.source = source, .size = image->size(), .decode_ms = stopwatch.lap()};

    if (!detector) {
      detector = start_detector(model, arguments);
      image = image->copy(detector->frame_memory());
      if (arguments.benchmark) detector->detect(*image);  // The first run also pays for recording and page faults.
    }
    finding.detections = detector->detect(*image, arguments.benchmark ? &finding.times : nullptr);
    if (arguments.json) {
      print_as_json(finding, *detector, arguments.benchmark);
    } else {
      print_as_text(finding, *detector, arguments);
    }

    if (outputs.empty()) continue;
    paint(*image, finding.detections, detector->labels());
    if (!attempt([&] { write_image(outputs[index], *image); })) exit_code = kExitFailed;
  }
  return exit_code;
}

}  // namespace anyfer::cli
