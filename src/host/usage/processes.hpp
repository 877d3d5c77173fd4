#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace anyfer::host {

struct EngineCounter {
  int64_t busy = 0;          ///< Nanoseconds, or cycles where there is a total.
  int64_t total_cycles = 0;  ///< The GPU's clock, which runs whether or not it is busy. Only xe counts so.
};

/// One opening of a DRM node, as /proc/PID/fdinfo describes it.
struct DrmClient {
  std::string driver, address, id;
  std::map<std::string, EngineCounter> engines;
};

DrmClient read_drm_client(const std::string& fdinfo_path);

/// A process and its descendants at one moment.
struct ProcessSample {
  std::set<int> pids;              ///< Empty if the process has ended.
  std::set<std::string> programs;  ///< Their names.
  std::set<std::string> nodes;     ///< The files under /dev that they have open.
  std::vector<DrmClient> clients;
  bool is_forbidden = false;  ///< Whether the open files of any could not be read.
};

/// `proc` is where the proc file system is.
ProcessSample sample_processes(const std::string& proc, int pid);

}  // namespace anyfer::host
