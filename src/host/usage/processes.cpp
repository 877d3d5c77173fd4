#include "host/usage/processes.hpp"

#include <unistd.h>

#include <cerrno>

#include "core/error.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {
namespace {

struct LiveProcess {
  int parent = 0;
  std::string program;
};

/// A stat file reads "PID (PROGRAM) STATE PARENT ...", and PROGRAM may hold any character.
std::map<int, LiveProcess> live_processes(const std::string& proc) {
  std::map<int, LiveProcess> processes;
  for (const std::string& name : names_in(proc)) {
    if (number_in(name) == 0) continue;
    const std::string stat = read_text(text("{}/{}/stat", proc, name));
    const size_t open = stat.find('('), close = stat.rfind(')');
    if (close == std::string::npos || close + 4 >= stat.size() || stat[close + 2] == 'Z') continue;
    processes[number_in(name)] = {static_cast<int>(number_in(stat.substr(close + 4))),
                                  stat.substr(open + 1, close - open - 1)};
  }
  return processes;
}

void add_open_files(const std::string& folder, ProcessSample& sample) {
  // The link to the program is guarded as the open files are. A process with no memory is merely ending.
  char letter = 0;
  if (readlink((folder + "/exe").c_str(), &letter, 1) < 0 && errno == EACCES) {
    sample.is_forbidden |= number_in(read_text(folder + "/statm")) > 0;
  }
  for (const std::string& descriptor : names_in(folder + "/fd")) {
    const std::string path = text("{}/fd/{}", folder, descriptor), node = link_target(path);
    if (!node.starts_with("/dev/")) continue;
    sample.nodes.insert(node);
    if (!node.starts_with("/dev/dri/") && !node.starts_with("/dev/accel/")) continue;
    DrmClient client = read_drm_client(text("{}/fdinfo/{}", folder, descriptor));
    if (link_target(path) == node) sample.clients.push_back(std::move(client));  // Else it was closed meanwhile.
  }
}

}  // namespace

DrmClient read_drm_client(const std::string& fdinfo_path) {
  std::map<std::string, std::string> fields = read_fields(fdinfo_path, ':');
  DrmClient client{fields["drm-driver"], fields["drm-pdev"], fields["drm-client-id"]};
  for (const auto& [key, value] : fields) {
    constexpr std::string_view kTime = "drm-engine-", kTotal = "drm-total-cycles-";
    if (key.starts_with(kTime) && value.ends_with("ns")) {
      client.engines[key.substr(kTime.size())] = {number_in(value)};
    } else if (key.starts_with(kTotal)) {
      const std::string engine = key.substr(kTotal.size());
      client.engines[engine] = {number_in(fields["drm-cycles-" + engine]), number_in(value)};
    }
  }
  return client;
}

ProcessSample sample_processes(const std::string& proc, int pid) {
  const std::map<int, LiveProcess> processes = live_processes(proc);
  ProcessSample sample;
  for (std::vector<int> waiting{pid}; !waiting.empty();) {
    const int next = waiting.back();
    waiting.pop_back();
    if (!processes.contains(next) || !sample.pids.insert(next).second) continue;
    sample.programs.insert(processes.at(next).program);
    add_open_files(text("{}/{}", proc, next), sample);
    for (const auto& [child, process] : processes) {
      if (process.parent == next) waiting.push_back(child);
    }
  }
  return sample;
}

}  // namespace anyfer::host
