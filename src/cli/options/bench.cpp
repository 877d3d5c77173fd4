#include "cli/options/options.hpp"

namespace anyfer::cli {
namespace {

void add_bench_options(CLI::App& app, BenchArguments& arguments) {
  app.description("Measure a model's latency and throughput");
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
  app.footer(
      "Examples:\n"
      "  anyfer bench yolov8n.onnx -d cuda\n"
      "  anyfer bench yunet.onnx -d cpu --threads 4 --shape input=1x3x480x640 -t 10 --json");
}

}  // namespace

Action declare_bench(CLI::App& app) { return bind_options(app, add_bench_options, bench); }

}  // namespace anyfer::cli
