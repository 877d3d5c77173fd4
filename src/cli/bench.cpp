#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "runtime/runner.hpp"
#include "runtime/step_runner.hpp"
#include "vision/detector.hpp"
#include "vision/image_file.hpp"

namespace anyfer::cli {
namespace {

constexpr double kWarmUpSeconds = 0.2;   ///< Long enough for a GPU to raise its clock.
constexpr size_t kMaxRuns = 20'000'000;  ///< Bounds the memory for their times.

/// A runner with random inputs on the device.
class Workload {
 public:
  Workload(Runner& runner, bool with_transfers)
      : runner_(runner), with_transfers_(with_transfers), inputs_(random_inputs(runner.plan())) {
    upload();
  }

  void run() {
    if (with_transfers_) upload();
    runner_.run();
    if (!with_transfers_) return;
    outputs_.resize(runner_.outputs().size());
    for (size_t index = 0; index < outputs_.size(); ++index) runner_.read_output(index, outputs_[index]);
  }

 private:
  void upload() {
    for (size_t index = 0; index < inputs_.size(); ++index) runner_.set_input(index, inputs_[index]);
  }

  Runner& runner_;
  bool with_transfers_;
  std::vector<Tensor> inputs_, outputs_;
};

/// The milliseconds of each run, of which there is at least one.
std::vector<double> repeat_for(double seconds, const std::function<void()>& run) {
  std::vector<double> times;
  double total_ms = 0;
  do {
    Stopwatch stopwatch;
    run();
    total_ms += times.emplace_back(stopwatch.lap());
  } while (total_ms < 1000 * seconds && times.size() < kMaxRuns);
  return times;
}

std::vector<double> measure(double seconds, const std::function<void()>& run) {
  repeat_for(kWarmUpSeconds, run);
  return repeat_for(seconds, run);
}

int64_t batch_of(const Plan& plan) {
  return plan.inputs().empty() || plan.inputs()[0].type.shape.empty() ? 1 : plan.inputs()[0].type.shape[0];
}

void report(std::vector<double> times, const Plan& plan, int64_t batch, bool as_json) {
  std::ranges::sort(times);
  const auto percentile = [&](size_t percent) { return times[ceil_div(times.size() * percent, 100) - 1]; };
  const double median = percentile(50), p99 = percentile(99);
  const double per_second = 1000.0 * batch * times.size() / std::reduce(times.begin(), times.end());
  if (as_json) {
    print_json(
        {{"device", plan.device().info().id},
         {"precision", name_of(plan.precision())},
         {"batch", batch},
         {"runs", times.size()},
         {"latency_ms", {{"min", rounded(times[0], 6)}, {"median", rounded(median, 6)}, {"p99", rounded(p99, 6)}}},
         {"per_s", rounded(per_second, 3)}});
    return;
  }
  print_result(
      text("latency: median {:.3f} ms, p99 {:.3f} ms, min {:.3f} ms ({} runs)", median, p99, times[0], times.size()));
  print_result(text("throughput: {:.1f} per second at batch {}", per_second, batch));
}

void bench_network(const BenchArguments& arguments) {
  const Setup setup = set_up(arguments.model, arguments);
  Runner runner(*setup.model, setup.device(), setup.plan_options);
  setup.announce(runner.plan());

  Workload workload(runner, arguments.with_transfers);
  report(measure(arguments.seconds, [&] { workload.run(); }), runner.plan(), batch_of(runner.plan()), arguments.json);
}

/// From a decoded frame in pinned memory to boxes on the host.
void bench_detection(const BenchArguments& arguments, const Image& image) {
  const Setup setup = set_up(arguments.model, arguments);
  Detector detector(*setup.model, setup.device(), setup.plan_options);
  setup.announce(detector.plan());

  const Image frame = image.copy(detector.frame_memory());
  report(measure(arguments.seconds, [&] { detector.detect(frame); }), detector.plan(), 1, arguments.json);
}

}  // namespace

int bench(const BenchArguments& arguments) {
  if (arguments.image) {
    bench_detection(arguments, read_image(*arguments.image));
  } else {
    bench_network(arguments);
  }
  return kExitDone;
}

}  // namespace anyfer::cli
