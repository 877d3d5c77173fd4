#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "host/shared_library.hpp"

namespace anyfer::host {

/// The process ids may be those of another namespace, such as the host's.
struct NvidiaGpuSample {
  std::string name;
  std::set<int> holders;           ///< The processes that have a context on it.
  std::map<int, int> percent_for;  ///< Each process's highest load, where the driver has any figures.
  int percent = 0;                 ///< The whole GPU's load just now.
};

struct NvidiaSample {
  std::string problem;  ///< Why `gpus` may lack something.
  std::vector<NvidiaGpuSample> gpus;
};

/// NVIDIA's management library, which comes with the driver.
class Nvml {
 public:
  Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  NvidiaSample sample(std::chrono::system_clock::time_point since) const;

 private:
  std::optional<SharedLibrary> library_;  ///< Only if it has started.
  std::string problem_;
};

}  // namespace anyfer::host
