#pragma once

#include <tuple>

#include "host/gpu_usage.hpp"
#include "host/usage/nvml.hpp"
#include "host/usage/processes.hpp"

namespace anyfer::host {

/// Sums up the samples of one process. Only a busy counter that grew proves use: an open node or memory does not.
class Evidence {
 public:
  explicit Evidence(GpuUsageMonitor::Since since) : next_is_baseline_(since == GpuUsageMonitor::Since::now) {}

  void add(const ProcessSample& sample);
  /// After the processes' sample of the same moment.
  void add(const NvidiaSample& sample);

  bool may_use_nvidia() const;
  GpuUsage judge() const;

 private:
  struct Growth {
    EngineCounter first, highest;  ///< Not the last, as a counter may step back for a moment.
  };

  bool has_opened(std::string_view prefix) const;
  std::vector<std::string> work_done() const;
  /// Why work may have gone uncounted, or nothing.
  std::string blind_spot() const;
  std::string nvidia_blind_spot() const;

  bool next_is_baseline_;
  ProcessSample seen_;  ///< All samples in one, less their clients.
  bool has_uncounted_client_ = false;
  std::map<std::tuple<std::string, std::string, std::string>, Growth> engines_;  ///< By device, engine and client.

  bool has_nvidia_sample_ = false;
  std::map<std::string, int> nvidia_percent_;  ///< The process's highest load, by GPU.
  std::string nvidia_problem_;
  bool has_held_context_ = false, has_seen_other_holders_ = false;
  int highest_gpu_percent_ = 0;
};

}  // namespace anyfer::host
