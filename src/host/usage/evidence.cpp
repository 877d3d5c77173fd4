#include "host/usage/evidence.hpp"

#include <algorithm>

#include "host/system_files.hpp"

namespace anyfer::host {

void Evidence::add(const ProcessSample& sample) {
  seen_.pids.insert(sample.pids.begin(), sample.pids.end());
  seen_.programs.insert(sample.programs.begin(), sample.programs.end());
  seen_.nodes.insert(sample.nodes.begin(), sample.nodes.end());
  seen_.is_forbidden |= sample.is_forbidden;
  for (const DrmClient& client : sample.clients) {
    // amdgpu leaves out a counter that is zero, and NVIDIA's are NVML's.
    has_uncounted_client_ |= client.engines.empty() && client.driver != "amdgpu" && client.driver != "nvidia-drm";
    for (const auto& [engine, counter] : client.engines) {
      const EngineCounter first{next_is_baseline_ ? counter.busy : 0, counter.total_cycles};
      const std::string device = client.address.empty() ? client.driver : client.driver + " " + client.address;
      Growth& growth = engines_.try_emplace({device, engine, client.id}, Growth{first, first}).first->second;
      growth.highest = {std::max(growth.highest.busy, counter.busy), counter.total_cycles};
    }
  }
  next_is_baseline_ = false;
}

void Evidence::add(const NvidiaSample& sample) {
  if (!sample.problem.empty()) nvidia_problem_ = sample.problem;
  const auto is_ours = [&](int pid) { return seen_.pids.contains(pid); };
  for (const NvidiaGpuSample& gpu : sample.gpus) {
    const size_t ours = std::ranges::count_if(gpu.holders, is_ours);
    has_held_context_ |= ours > 0;
    has_seen_other_holders_ |= ours < gpu.holders.size();
    // The whole GPU's load looks back a little, so the first figure may be of earlier work.
    const int whole = has_nvidia_sample_ ? gpu.percent : 0;
    highest_gpu_percent_ = std::max(highest_gpu_percent_, whole);
    int percent = ours > 0 && !has_seen_other_holders_ && gpu.percent_for.empty() ? whole : 0;
    for (const auto& [pid, load] : gpu.percent_for) percent = std::max(percent, is_ours(pid) ? load : 0);
    if (percent > 0) nvidia_percent_[gpu.name] = std::max(nvidia_percent_[gpu.name], percent);
  }
  has_nvidia_sample_ = true;
}

bool Evidence::has_opened(std::string_view prefix) const {
  return std::ranges::any_of(seen_.nodes, [&](const std::string& node) { return node.starts_with(prefix); });
}

bool Evidence::may_use_nvidia() const { return seen_.is_forbidden || has_opened("/dev/nvidia"); }

std::vector<std::string> Evidence::work_done() const {
  std::map<std::pair<std::string, std::string>, EngineCounter> sums;
  for (const auto& [key, growth] : engines_) {
    EngineCounter& sum = sums[{std::get<0>(key), std::get<1>(key)}];
    sum.busy += growth.highest.busy - growth.first.busy;
    sum.total_cycles = std::max(sum.total_cycles, growth.highest.total_cycles);
  }
  std::vector<std::string> lines;
  for (const auto& [key, sum] : sums) {
    if (sum.busy == 0) continue;
    const std::string amount = sum.total_cycles ? text("{} cycles", sum.busy) : text("{:.3f} ms", sum.busy / 1e6);
    lines.push_back(text("the {} engine of {} worked for {}", key.second, key.first, amount));
  }
  for (const auto& [gpu, percent] : nvidia_percent_) lines.push_back(text("it kept {} up to {}% busy", gpu, percent));
  return lines;
}

std::string Evidence::nvidia_blind_spot() const {
  if (has_held_context_ && highest_gpu_percent_ > 0) {
    return "it holds a context on a busy NVIDIA GPU, but the driver ascribes none of the load to it";
  }
  if (has_held_context_) {
    return "it holds a context on an NVIDIA GPU, but the driver saw no load: it was idle, or its work was too brief";
  }
  if (!nvidia_problem_.empty()) return "it has opened NVIDIA's driver, but " + nvidia_problem_;
  if (has_seen_other_holders_ || highest_gpu_percent_ > 0) {
    return text(
        "it has opened NVIDIA's driver, which does not list it (the GPU was up to {}% busy); in a container the "
        "driver may give the host's process ids, so ask on the host",
        highest_gpu_percent_);
  }
  return "it has opened NVIDIA's driver, which showed neither a context nor any load";
}

std::string Evidence::blind_spot() const {
  if (seen_.pids.empty()) return "the process ended before it could be looked at";
  if (seen_.is_forbidden) return "its open files cannot be read: ask as its owner, or as root";
  if (has_opened("/dev/dxg")) return "it has opened /dev/dxg, but WSL2 has no figures for a process";
  if (has_opened("/dev/nvgpu") || has_opened("/dev/nvhost")) {
    return "it has opened a Jetson's GPU, which has no figures for a process: watch tegrastats";
  }
  if (has_opened("/dev/nvidia")) return nvidia_blind_spot();
  if (has_opened("/dev/kfd")) return "it has opened /dev/kfd, and the kernel does not count the work of ROCm's queues";
  if (has_uncounted_client_) {
    return "it has opened a GPU whose kernel driver shows no counters (amdgpu has them from Linux 5.14, i915 from "
           "5.19)";
  }
  for (const char* client : {"docker", "docker-compose", "podman", "kubectl", "nerdctl", "ssh"}) {
    if (seen_.programs.contains(client))
      return text("{} has its work done by other processes: ask about those", client);
  }
  return "";
}

GpuUsage Evidence::judge() const {
  using enum GpuUsage::Answer;
  if (const std::vector<std::string> work = work_done(); !work.empty()) return {yes, join(work, "; ")};
  if (const std::string reason = blind_spot(); !reason.empty()) return {unknown, reason};
  return {no, has_opened("/dev/dri/") || has_opened("/dev/accel/")
                  ? "it has opened a GPU, but none of its busy counters grew"
                  : "it was never seen with a GPU's device node open"};
}

}  // namespace anyfer::host
