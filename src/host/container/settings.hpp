#pragma once

#include <set>

#include "host/caller.hpp"
#include "host/snapshot.hpp"

namespace anyfer::host {

enum class Format { docker, podman, compose, kubernetes };

struct ContainerWishes {
  Format format = Format::docker;
  std::string image;              ///< Empty for anyfer's own that suits the GPUs.
  std::vector<std::string> gpus;  ///< Each an accelerator's number or PCI address. Empty for every GPU.
  bool rocm = false, oneapi = false, offline = false;
};

/// The least that a container needs to use the GPUs, in no engine's spelling. Every format adds the same hardening.
struct ContainerSettings {
  Format format = Format::docker;
  std::string image;
  int user = 0, group = 0;
  bool is_rootless_podman = false, is_rootless_docker = false, offline = false;
  std::vector<std::string> devices;  ///< Nodes, which keep their names inside, and CDI names.
  std::set<int> groups;
  std::vector<std::string> nvidia_gpus;  ///< For --gpus: "all", or numbers.
  bool needs_nvidia_runtime = false;
  std::vector<std::string> read_only_folders;
  std::map<std::string, std::string> variables;
  std::map<std::string, int> resources;  ///< Kubernetes' device plugins hand over the devices by these names.
  std::vector<std::string> notes;        ///< What the user must still do or know.
};

/// Fails where a wish cannot be met on this host.
ContainerSettings container_settings(const Snapshot& snapshot, const ContainerWishes& wishes, const Caller& caller);

/// The name of its resource in Kubernetes, or nothing.
std::string kubernetes_resource(const Accelerator& accelerator);

}  // namespace anyfer::host
