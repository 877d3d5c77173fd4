#pragma once

// Whether a process really uses a GPU, by the driver's own counters.

#include <memory>
#include <string>

namespace anyfer::host {

struct GpuUsage {
  enum class Answer { yes, no, unknown };
  Answer answer = Answer::unknown;
  std::string reason;  ///< One line: what the driver counted, or why that cannot be known.
};

/// "yes", "no" or "unknown".
std::string name_of(GpuUsage::Answer answer);

/// Watches a process and its descendants. A process's counters vanish when it closes the device, so sample before then.
/// NVIDIA's driver shows only work that lasts some tenths of a second.
class GpuUsageMonitor {
 public:
  enum class Since { now, process_start };

  /// Takes the first sample.
  explicit GpuUsageMonitor(int pid, Since since = Since::now);
  ~GpuUsageMonitor();

  /// Takes some milliseconds. False once the process has ended.
  bool sample();
  /// What the samples so far show.
  GpuUsage usage() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace anyfer::host
