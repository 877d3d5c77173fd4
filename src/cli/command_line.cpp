#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <charconv>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/error.hpp"
#include "runtime/devices.hpp"

namespace anyfer::cli {
namespace {

using Words = std::vector<std::string>;

/// Unlike CLI::Range, it refuses NaN.
CLI::Validator between(double low, double high) {
  const auto check = [=](const std::string& word) {
    double value = 0;
    const bool is_valid = CLI::detail::lexical_cast(word, value) && value >= low && value <= high;
    return is_valid ? "" : text("'{}' is not a number from {} to {}", word, low, high);
  };
  return {check, ""};
}

/// From "1x3x640x640"; empty if it has another form.
Shape parse_dimensions(const std::string& dimensions) {
  Shape shape;
  for (const std::string& side : CLI::detail::split(CLI::detail::to_lower(dimensions), 'x')) {
    const auto [end, error] = std::from_chars(side.data(), side.data() + side.size(), shape.emplace_back());
    if (error != std::errc{} || end != side.data() + side.size() || shape.back() < 1) return {};
  }
  return shape;
}

/// From the words NAME=VALUE of an option.
std::map<std::string, std::string> parse_assignments(const std::string& option, const Words& words) {
  std::map<std::string, std::string> values;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) {
      throw CLI::ValidationError(option, text("'{0}' lacks the input's name, as in images={0}", word));
    }
    if (!values.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      throw CLI::ValidationError(option, text("'{}' is given twice", word.substr(0, equals)));
    }
  }
  return values;
}

std::map<std::string, Shape> parse_shapes(const Words& words) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, dimensions] : parse_assignments("--shape", words)) {
    shapes[name] = parse_dimensions(dimensions);
    if (shapes[name].empty()) {
      throw CLI::ValidationError("--shape", text("'{}' is not a shape such as 1x3x640x640", dimensions));
    }
  }
  return shapes;
}

std::string check_device(const std::string& word) {
  return is_device_spec(word) ? "" : text("'{}' is none of auto, gpu, cpu, cuda and cuda:N", word);
}

void add_shared_options(CLI::App& app, SharedArguments& arguments) {
  app.add_option("-d,--device", arguments.device, "auto (the best GPU, else the CPU), gpu, cpu or cuda[:N]")
      ->option_text("DEVICE")
      ->check(check_device);
  app.add_option("--precision", arguments.precision, "auto (f16 on a GPU, f32 on the CPU), f32 or f16")
      ->option_text("TYPE")
      ->transform(CLI::IsMember(Words{"auto", "f32", "f16", "bf16"}, CLI::ignore_case));
  app.add_option_function<Words>(
         "--shape", [&](const Words& words) { arguments.shapes = parse_shapes(words); },
         "An input's shape, as in images=1x3x640x640; once per input")
      ->option_text("NAME=SHAPE")
      ->allow_extra_args(false);
  app.add_option("--threads", arguments.threads, "CPU threads (default: all that the process may use)")
      ->option_text("N")
      ->check(between(1, 1024));
  app.add_option("--keep-f32", arguments.f32_layers, "Keep a layer in f32; * stands for any characters; repeatable")
      ->option_text("LAYER")
      ->allow_extra_args(false);
  CLI::Option* tune = app.add_flag("--tune", arguments.tune, "Time the candidate kernels, and remember the results");
  app.add_option("--tune-time", arguments.tune_seconds, "How long --tune may take (default: 20)")
      ->option_text("SECONDS")
      ->check(between(0, 86400))
      ->needs(tune);
  app.add_flag("--json", arguments.json, "Print the results as JSON");
}

void add_model(CLI::App& app, std::string& model) {
  app.add_option("MODEL", model, "An ONNX file or an engine file")->option_text(" ")->required();
}

CLI::Option* add_batch(CLI::App& app, int& batch) {
  return app.add_option("--batch", batch, "The first dimension of every input (default: the model's, or 1)")
      ->option_text("N")
      ->check(between(1, 1 << 20));
}

CLI::Option* add_input_files(CLI::App& app, std::map<std::string, std::string>& files, const std::string& help) {
  const auto parse = [&](const Words& words) { files = parse_assignments("--input", words); };
  return app.add_option_function<Words>("-i,--input", parse, help)->option_text("NAME=FILE.npy ...");
}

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

CLI::App* add_detect(CLI::App& parent, DetectArguments& arguments) {
  CLI::App& app = *parent.add_subcommand("detect", "Find objects in images, and print 'x1 y1 x2 y2: label score'");
  app.add_option("SOURCE", arguments.sources, "JPEG, PNG or WebP images")->option_text("...")->required();
  app.add_option("-m,--model", arguments.model,
                 "A YOLOv5, v8, v10, 11, 26, YOLOX or DETR model (default: DETR-ResNet-50)")
      ->option_text("MODEL");
  app.add_option("-o,--output", arguments.output, "Paint the boxes: a .jpg, .png or .webp file, or a folder")
      ->option_text("OUT");
  add_detector_options(app, arguments.detector);
  app.add_flag("--benchmark", arguments.benchmark, "Time decoding, preprocessing, inference and postprocessing");
  add_shared_options(app, arguments);
  return app.footer(
      "Examples:\n"
      "  anyfer detect photo.jpg -o boxes.jpg\n"
      "  anyfer detect -m yolov8n.onnx -d cuda --conf 0.5 --json *.jpg -o painted");
}

CLI::App* add_run(CLI::App& parent, RunArguments& arguments) {
  CLI::App& app = *parent.add_subcommand("run", "Run a model on tensors in NumPy files");
  add_model(app, arguments.model);
  add_input_files(app, arguments.input_files, "The tensor for each input, in the input's own element type");
  app.add_option("-o,--output", arguments.output, "Receives every output, under its name (required)")
      ->option_text("OUT.npz")
      ->required();
  add_shared_options(app, arguments);
  return app.footer("Example:\n  anyfer run yolov8n.onnx -i images=batch.npy -o outputs.npz");
}

CLI::App* add_bench(CLI::App& parent, BenchArguments& arguments) {
  CLI::App& app = *parent.add_subcommand("bench", "Measure a model's latency and throughput");
  add_model(app, arguments.model);
  add_batch(app, arguments.batch);
  app.add_option("-t,--time", arguments.seconds, "How long to measure, after warming up (default: 3)")
      ->option_text("SECONDS")
      ->check(between(0, 86400));
  app.add_flag("--with-transfers", arguments.with_transfers, "Also time the copies to and from the device");
  app.add_option("--image", arguments.image, "Time a detector from this photo's decoded pixels to its boxes")
      ->option_text("PHOTO")
      ->excludes("--batch", "--with-transfers");
  add_shared_options(app, arguments);
  return app.footer(
      "Examples:\n"
      "  anyfer bench yolov8n.onnx -d cuda\n"
      "  anyfer bench yunet.onnx -d cpu --threads 4 --shape input=1x3x480x640 -t 10 --json");
}

CLI::App* add_compile(CLI::App& parent, CompileArguments& arguments) {
  CLI::App& app = *parent.add_subcommand("compile", "Write an engine file, which opens on any device");
  add_model(app, arguments.model);
  app.add_option("-o,--output", arguments.output, "The engine file (required)")->option_text("FILE.afe")->required();
  add_batch(app, arguments.batch);
  add_shared_options(app, arguments);
  return app.footer(
      "The shapes, --precision and --keep-f32 become the engine's defaults.\n\n"
      "Example:\n  anyfer compile yolov8n.onnx -o yolov8n.afe -d cuda --tune");
}

CLI::App* add_inspect(CLI::App& parent, InspectArguments& arguments) {
  CLI::App& app = *parent.add_subcommand("inspect", "Show a model, and where and how each of its layers runs");
  add_model(app, arguments.model);
  app.add_flag("--profile", arguments.profile, "Time each step");
  app.add_flag("--candidates", arguments.candidates, "List every kernel that could run a step; --profile times them");
  app.add_option("--trace", arguments.trace, "Profile, and write a timeline for Perfetto")->option_text("FILE.json");
  add_batch(app, arguments.batch);
  add_shared_options(app, arguments);
  return app.footer(
      "Examples:\n"
      "  anyfer inspect yolov8n.onnx\n"
      "  anyfer inspect yolov8n.afe -d cuda --profile --trace timeline.json");
}

CLI::App* add_verify(CLI::App& parent, VerifyArguments& arguments) {
  CLI::App& app = *parent.add_subcommand("verify", "Check a device against the plain reference, layer by layer");
  add_model(app, arguments.model);
  CLI::Option* inputs = add_input_files(app, arguments.input_files, "The tensor for each input (default: random)");
  app.add_option(
         "--tolerance", arguments.tolerance,
         "The relative L2 error allowed (default: f32 1e-4, f16 1e-2, and 5e-2 for the outputs of a quantised model)")
      ->option_text("ERROR")
      ->check(between(0, 1000));
  add_batch(app, arguments.batch)->excludes(inputs);
  add_shared_options(app, arguments);
  return app.footer(
      "Examples:\n"
      "  anyfer verify yolov8n.onnx -d cuda\n"
      "  anyfer verify yolov8n.onnx -d cuda -i images=batch.npy --keep-f32 '/model.22/*'");
}

int parse_and_run(int argc, const char* const* argv) {
  CLI::App app("Runs vision models on the GPU or the CPU, with nothing installed but the driver.", "anyfer");
  app.set_version_flag("--version", "anyfer " ANYFER_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);

  DetectArguments detect_arguments;
  RunArguments run_arguments;
  BenchArguments bench_arguments;
  CompileArguments compile_arguments;
  InspectArguments inspect_arguments;
  VerifyArguments verify_arguments;
  bool devices_as_json = false;
  const CLI::App* detect_command = add_detect(app, detect_arguments);
  const CLI::App* run_command = add_run(app, run_arguments);
  const CLI::App* bench_command = add_bench(app, bench_arguments);
  const CLI::App* compile_command = add_compile(app, compile_arguments);
  const CLI::App* inspect_command = add_inspect(app, inspect_arguments);
  const CLI::App* verify_command = add_verify(app, verify_arguments);
  CLI::App* devices_command = app.add_subcommand("devices", "List the devices, and try a kernel on each");
  devices_command->add_flag("--json", devices_as_json, "Print the results as JSON");
  app.footer(
      "Examples:\n"
      "  anyfer detect -m yolov8n.onnx photo.jpg -o boxes.jpg\n"
      "  anyfer bench yolov8n.onnx -d cuda\n"
      "  anyfer detect --help");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    print_error(text("{} (see anyfer {}--help)", error.what(), command));
    return kExitUsage;
  }
  if (*detect_command) return detect(detect_arguments);
  if (*run_command) return run(run_arguments);
  if (*bench_command) return bench(bench_arguments);
  if (*compile_command) return compile(compile_arguments);
  if (*inspect_command) return inspect(inspect_arguments);
  if (*verify_command) return verify(verify_arguments);
  if (*devices_command) return devices(devices_as_json);
  std::cerr << app.help();
  return kExitUsage;
}

}  // namespace

int execute(int argc, const char* const* argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kExitFailed;
}

}  // namespace anyfer::cli
