#include "host/gpu_usage.hpp"

#include <chrono>

#include "host/usage/evidence.hpp"

namespace anyfer::host {

std::string name_of(GpuUsage::Answer answer) {
  if (answer == GpuUsage::Answer::unknown) return "unknown";
  return answer == GpuUsage::Answer::yes ? "yes" : "no";
}

struct GpuUsageMonitor::State {
  int pid;
  Evidence evidence;
  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  std::optional<Nvml> nvml;  ///< Started only for a process that may be using NVIDIA's driver.
};

GpuUsageMonitor::GpuUsageMonitor(int pid, Since since) : state_(std::make_unique<State>(pid, Evidence(since))) {
  sample();
}

GpuUsageMonitor::~GpuUsageMonitor() = default;

bool GpuUsageMonitor::sample() {
  const ProcessSample processes = sample_processes("/proc", state_->pid);
  state_->evidence.add(processes);
  if (!state_->nvml && state_->evidence.may_use_nvidia()) state_->nvml.emplace();
  if (state_->nvml) state_->evidence.add(state_->nvml->sample(state_->start));
  return !processes.pids.empty();
}

GpuUsage GpuUsageMonitor::usage() const { return state_->evidence.judge(); }

}  // namespace anyfer::host
