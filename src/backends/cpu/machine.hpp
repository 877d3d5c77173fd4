#pragma once

// What Linux says about the processors. `root` is the folder that holds proc and sys.

#include <optional>
#include <string>

namespace anyfer::cpu {

/// How many processors' worth of time the process may use: the tightest quota of its cgroup and of those above it, in
/// version 1 or 2. Empty if there is none.
std::optional<double> cgroup_quota(const std::string& root = "");

/// The processors in the affinity mask, or the quota rounded up if that is fewer.
int usable_threads(const std::string& root = "");

/// The product's name, or "CPU" where the kernel gives none, as on most Arm machines.
std::string processor_name(const std::string& root = "");

}  // namespace anyfer::cpu
