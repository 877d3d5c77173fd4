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
  app.add_option("--mode", arguments.mode, "One request in flight, or enough to keep the devices busy")
      ->option_text("latency|throughput")
      ->transform(CLI::IsMember(Words{"latency", "throughput"}, CLI::ignore_case));
  app.add_option("--requests", arguments.requests, "So many requests in flight")
      ->option_text("N")
      ->check(between(1, 1024))
      ->excludes("--mode");
  app.add_option("--auto-batch", arguments.auto_batch, "Gather up to so many requests into one run")
      ->option_text("N")
      ->check(between(1, 1024));
  app.add_option("--auto-batch-wait", arguments.auto_batch_ms, "How long a request waits for others (default: 1)")
      ->option_text("MS")
      ->check(between(0, 60'000))
      ->needs("--auto-batch");
  add_input_files(app, arguments.input_files, "The tensor for each input (default: random)")->excludes("--batch");
  app.add_flag("--with-transfers", arguments.with_transfers, "Also time the copies to and from the device");
  app.add_flag("--pinned", arguments.pinned, "Copy from and to pinned memory, not ordinary memory");
  app.add_option("--image", arguments.image, "Time a detector from this photo's decoded pixels to its boxes")
      ->option_text("PHOTO")
      ->excludes("--batch", "--mode", "--requests", "--auto-batch", "--input", "--with-transfers", "--pinned");
  add_shared_options(app, arguments);
  app.footer(
      "Examples:\n"
      "  anyfer bench yolov8n.onnx -d cuda\n"
      "  anyfer bench yolov8n.onnx -d multi:cuda,cpu --with-transfers --pinned\n"
      "  anyfer bench yunet.onnx -d cpu --threads 4 --shape input=1x3x480x640 -t 10 --json");
}

}  // namespace

Action declare_bench(CLI::App& app) { return bind_options(app, add_bench_options, bench); }

}  // namespace anyfer::cli
