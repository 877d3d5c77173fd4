#pragma once

// Whatever calls a GPU's driver runs in a child process, which is this program again: `anyfer doctor --probe WORD...`.
// So a driver that crashes or hangs is a finding, not the end of the diagnosis.

#include <string>
#include <vector>

#include "host/gpu_usage.hpp"
#include "host/snapshot.hpp"

namespace anyfer::diagnose {

/// Each child process has `seconds` to answer, or a multiple if it compiles kernels.
host::Snapshot take_snapshot(double seconds);

/// Watches a running process for `seconds`, or until it ends.
host::GpuUsage watch_process(int pid, double seconds);

struct CommandUsage {
  host::GpuUsage usage;
  int exit_code = 0;
};

/// Runs a command to its end, with its standard output going to the descriptor `output`.
CommandUsage watch_command(const std::vector<std::string>& command, int output);

/// The child's side: does what the words say, prints the outcome and ends the process.
[[noreturn]] void run_probe(const std::vector<std::string>& words);

}  // namespace anyfer::diagnose
