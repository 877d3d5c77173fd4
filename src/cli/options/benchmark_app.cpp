#include "cli/benchmark/app_arguments.hpp"
#include "cli/options/options.hpp"
#include "core/error.hpp"

namespace anyfer::cli {
namespace {

constexpr const char* kFlags = R"(Flags, as in OpenVINO's tool:
  -m MODEL                   A model or an engine file (required)
  -i PATH[,PATH...]          Images, .npy or .bin files, or folders; NAME:PATH picks the input (default: random)
  -d DEVICE                  CPU (default), GPU, GPU.N, AUTO[:A,B], MULTI:A,B, HETERO:A,B or BATCH:A(N)
  -hint HINT                 latency, throughput or tput (default), cumulative_throughput or ctput, none
  -t SECONDS, -niter N       How long to measure (default: 60 s); with both, until both are reached
  -b N                       The batch
  -shape, -data_shape SHAPES As in images[1,3,640,640]; -data_shape may list several for an input
  -api sync|async            sync keeps one request in flight
  -nireq N, -nstreams N      The requests in flight, and how many of them run at once on a device
  -nthreads N                CPU threads
  -inference_only=false      Bind inputs in ordinary memory inside the timed loop
  -use_device_mem            Keep inputs and outputs on the device
  -infer_precision TYPE      f32, f16 or bf16
  -latency_percentile N      The percentile that is shown (default: 50)
  -pc                        Time each layer
  -cache_dir FOLDER          Accepted; there is nothing to cache

Examples:
  anyfer benchmark_app -m yolov8n.onnx -d GPU -use_device_mem -inference_only=false
  anyfer benchmark_app -m yolov8n.onnx -d MULTI:GPU,CPU -t 10)";

template <class Value, class Parse>
void add_parsed(CLI::App& app, const std::string& name, Value& value, Parse parse) {
  app.add_option_function<std::string>(name, [=, &value](const std::string& word) {
    try {
      value = parse(word);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  });
}

void add_flags(CLI::App& app, AppArguments& arguments) {
  const auto one_of = [](const Words& words) { return CLI::IsMember(words, CLI::ignore_case); };
  app.add_option("--i", arguments.inputs);
  app.option_defaults()->take_last();
  app.add_option("--m", arguments.model)->required();
  add_parsed(app, "--d", arguments.device, parse_app_device);
  app.add_option("--hint", arguments.hint)
      ->transform(one_of({"latency", "throughput", "tput", "cumulative_throughput", "ctput", "none"}));
  app.add_option("--t", arguments.seconds)->check(between(0, 86400));
  app.add_option("--niter", arguments.iterations)->check(between(0, 1e8));
  app.add_option("--b", arguments.batch)->check(between(0, 1 << 20));
  add_parsed(app, "--shape", arguments.shapes, parse_shape_lists);
  add_parsed(app, "--data_shape", arguments.data_shapes, parse_shape_lists);
  app.add_option("--api", arguments.api)->transform(one_of({"sync", "async"}));
  app.add_option("--nireq", arguments.requests)->check(between(0, 1024));
  app.add_option("--nstreams", arguments.streams)->check(between(0, 64));
  app.add_option("--nthreads", arguments.threads)->check(between(0, 1024));
  app.add_option("--infer_precision", arguments.precision)->transform(one_of({"f32", "f16", "bf16"}));
  app.add_option("--latency_percentile", arguments.percentile)->check(between(1, 100));
  app.add_option("--cache_dir", arguments.cache_folder);
  for (const auto& [name, value] :
       {std::pair{"--inference_only", &arguments.inference_only},
        std::pair{"--use_device_mem", &arguments.uses_device_memory}, std::pair{"--pc", &arguments.counts_layers}}) {
    app.add_option(name, *value)->expected(0, 1)->default_str("true");
  }
}

/// CLI11 would read -ip as -i p, so the flags get a second dash while it parses them.
void parse_flags(Words words, AppArguments& arguments) {
  CLI::App flags;
  flags.set_help_flag();
  add_flags(flags, arguments);
  for (std::string& word : words) {
    if (!word.starts_with('-')) continue;
    const std::string typed = word.substr(0, word.find('='));
    if (typed == "-h" || typed == "-help" || typed == "--help") throw CLI::CallForHelp();
    if (!word.starts_with("--")) word.insert(0, "-");
    if (!flags.get_option_no_throw(word.substr(0, word.find('='))))
      throw CLI::ValidationError(typed + " is not supported");
  }
  std::ranges::reverse(words);
  try {
    flags.parse(words);
  } catch (const CLI::ParseError& error) {
    const std::string message = error.what();
    throw CLI::ValidationError(message.substr(message.starts_with("--") ? 1 : 0));
  }
}

void add_app_options(CLI::App& app, AppArguments& arguments) {
  app.description("Measure throughput with the flags and the summary of OpenVINO's benchmark_app");
  app.set_help_flag("--help", "Print this help and exit");
  app.prefix_command();
  app.callback([&] { parse_flags(app.remaining(), arguments); });
  app.footer(kFlags);
}

}  // namespace

Action declare_benchmark_app(CLI::App& app) { return bind_options(app, add_app_options, benchmark_app); }

}  // namespace anyfer::cli
