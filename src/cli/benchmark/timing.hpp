#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace anyfer::cli {

/// Runs go on until both are reached.
struct Duration {
  double seconds = 0;
  int64_t runs = 1;
};

struct Timing {
  std::vector<double> latencies_ms;  ///< Sorted, and never empty.
  double duration_ms = 0;

  double percentile(int percent) const;
  double mean() const;
  double runs_per_second() const { return 1000.0 * latencies_ms.size() / duration_ms; }
};

/// `turn` counts that caller's runs.
using TimedRun = std::function<void(int caller, int64_t turn)>;

/// Has so many callers, each on a thread, run again and again. The first error stops them all, and is thrown.
Timing repeat(int callers, Duration duration, const TimedRun& run);
/// The same, for long enough that each caller has run and a GPU has raised its clock.
void warm_up(int callers, const TimedRun& run);

}  // namespace anyfer::cli
