#include "cli/benchmark/timing.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "core/shape.hpp"
#include "core/stopwatch.hpp"

namespace anyfer::cli {

double Timing::percentile(int percent) const { return latencies_ms[ceil_div(latencies_ms.size() * percent, 100) - 1]; }

double Timing::mean() const { return std::reduce(latencies_ms.begin(), latencies_ms.end()) / latencies_ms.size(); }

Timing repeat(int callers, Duration duration, const TimedRun& run) {
  constexpr int64_t kMaxTimedRuns = 20'000'000;  // Bounds the memory for their times.
  std::atomic<int64_t> started = 0;
  std::atomic<bool> has_failed = false;
  const auto call = [&](int caller, const std::shared_future<Stopwatch>& start) {
    const Stopwatch clock = start.get();
    const auto goes_on = [&] {
      const int64_t number = started++;
      return number < duration.runs || (number < kMaxTimedRuns && clock.elapsed() < 1000 * duration.seconds);
    };
    std::vector<double> latencies;
    try {
      while (!has_failed && goes_on()) {
        const Stopwatch one;
        run(caller, std::ssize(latencies));
        latencies.push_back(one.elapsed());
      }
    } catch (...) {
      has_failed = true;
      throw;
    }
    return latencies;
  };

  std::vector<std::future<std::vector<double>>> results(callers);
  std::promise<Stopwatch> signal;  // After them, so that it releases the threads if one cannot be started.
  const std::shared_future<Stopwatch> start = signal.get_future();
  for (int caller = 0; caller < callers; ++caller) {
    results[caller] = std::async(caller == 0 ? std::launch::deferred : std::launch::async, call, caller, start);
  }
  const Stopwatch clock;
  signal.set_value(clock);
  for (const auto& result : results) result.wait();

  Timing timing{.duration_ms = clock.elapsed()};
  for (auto& result : results) std::ranges::copy(result.get(), std::back_inserter(timing.latencies_ms));
  std::ranges::sort(timing.latencies_ms);
  return timing;
}

void warm_up(int callers, const TimedRun& run) { repeat(callers, {0.2, callers}, run); }

}  // namespace anyfer::cli
