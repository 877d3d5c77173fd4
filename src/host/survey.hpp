#pragma once

// Filling a snapshot from the machine. `root` goes before every path, so that tests can lay out a machine in a folder.

#include "host/snapshot.hpp"

namespace anyfer::host {

/// The system, its accelerators with their nodes, and Vulkan's manifests. It calls on no GPU's driver, so it cannot
/// hang.
Snapshot survey(const std::string& root = "");

/// Whether `survey` finds a GPU, usable or not.
bool has_gpu(const std::string& root = "");

/// Adds what only kernel drivers can tell, above all whether each node opens. A broken driver may never answer.
void ask_kernel_drivers(Snapshot& snapshot, const std::string& root = "");

/// Runs `docker --version` and `podman --version`, which contact no daemon.
Engines survey_engines(const std::string& root = "");

// The parts of `survey`.
System survey_system(const std::string& root);
std::vector<Accelerator> survey_accelerators(const System& system, const std::string& root);
/// Without opening it.
Node survey_node(const std::string& path, const std::string& root);

}  // namespace anyfer::host
