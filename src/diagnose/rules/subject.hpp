#pragma once

#include <optional>

#include "host/snapshot.hpp"

namespace anyfer::diagnose {

using namespace host;

/// What a rule looks at: one accelerator of a snapshot, and the APIs' entries for it.
struct Subject {
  const Snapshot& snapshot;
  Accelerator accelerator;
  const ApiDevice *cuda = nullptr, *vulkan = nullptr;

  const System& system() const { return snapshot.system; }
  bool is_nvidia() const { return accelerator.vendor == Vendor::nvidia; }
  bool uses_cuda() const { return accelerator.is_gpu_of(Vendor::nvidia); }
  /// The first such, or null.
  const Node* node_that_is(Access access) const;
  std::optional<std::string> variable(const std::string& name) const;
};

/// The snapshot's accelerators, and then the GPUs that only an API knows. Software drivers are no GPUs.
std::vector<Subject> subjects_of(const Snapshot& snapshot);

}  // namespace anyfer::diagnose
