#include "backends/cpu/machine.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <sstream>
#include <vector>

namespace anyfer::cpu {
namespace {

std::vector<std::string> split(std::istream&& stream, char separator) {
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<std::string> lines_of(const std::string& path) { return split(std::ifstream(path), '\n'); }

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

/// The process's place in a hierarchy. A line reads "id:controllers:path", and version 2 lists no controllers.
std::optional<std::string> own_cgroup(const std::string& root, bool version2) {
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (version2 ? controllers.empty() : lists_cpu(controllers)) return line.substr(second + 1);
  }
  return std::nullopt;
}

/// The quota that one cgroup sets. For none, which is infinite, version 1 writes -1 and version 2 "max".
double quota_in(const std::string& folder, bool version2) {
  double quota = 0, period = 0;
  if (version2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

/// The tightest quota to be seen through a line of mountinfo, which reads
/// "id parent device subtree mount-point options [tags...] - type source super-options".
double quota_under_mount(const std::string& root, const std::string& line) {
  const std::vector<std::string> fields = split(std::istringstream(line), ' ');
  if (fields.size() < 10) return HUGE_VAL;
  const std::string &subtree = fields[3], &mount_point = fields[4], &type = fields[fields.size() - 3];
  const bool version2 = type == "cgroup2";
  if (!version2 && (type != "cgroup" || !lists_cpu(fields.back()))) return HUGE_VAL;
  const std::optional<std::string> own = own_cgroup(root, version2);
  const std::string prefix = subtree == "/" ? subtree : subtree + "/";  // A container mounts only its own subtree.
  if (!own || !(*own + "/").starts_with(prefix)) return HUGE_VAL;

  std::string folder = root + mount_point;
  double quota = quota_in(folder, version2);
  for (const std::string& name : split(std::istringstream((*own + "/").substr(prefix.size())), '/')) {
    folder += "/" + name;
    quota = std::min(quota, quota_in(folder, version2));
  }
  return quota;
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& root) {
  double quota = HUGE_VAL;
  for (const std::string& line : lines_of(root + "/proc/self/mountinfo")) {
    quota = std::min(quota, quota_under_mount(root, line));
  }
  return std::isinf(quota) ? std::nullopt : std::optional(quota);
}

int usable_threads(const std::string& root) {
  std::array<cpu_set_t, 8> mask{};  // Linux knows at most 8,192 processors.
  sched_getaffinity(0, sizeof mask, mask.data());
  const double allowed = std::max(CPU_COUNT_S(sizeof mask, mask.data()), 1);
  return static_cast<int>(std::min(allowed, std::ceil(cgroup_quota(root).value_or(allowed))));
}

std::string processor_name(const std::string& root) {
  std::ifstream file(root + "/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t start = line.find_first_not_of(": ", line.find(':'));
    if (line.starts_with("model name") && start != std::string::npos) {
      return line.substr(start, line.find_last_not_of(' ') + 1 - start);
    }
  }
  return "CPU";
}

}  // namespace anyfer::cpu
