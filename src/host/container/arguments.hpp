#pragma once

// Container settings as arguments of `docker run` and `podman run`.

#include "host/container/settings.hpp"

namespace anyfer::host {

using Words = std::vector<std::string>;

/// The options alone, with no image.
Words engine_options(const ContainerSettings& settings);

struct ContainerJob {
  std::string folder;         ///< Becomes the working folder.
  std::string models_folder;  ///< The cache's models, for anyfer's own image. It may be empty.
  Words engine_arguments;     ///< They come last, so they overrule ours.
  Words command;
};

/// The whole command that runs `job` as the caller.
Words run_command(ContainerSettings settings, const ContainerJob& job, const Snapshot& snapshot, const Caller& caller);

/// Whether a proxy variable names this machine's loopback address, which is another one inside a container.
bool has_loopback_proxy(const Caller& caller);

/// A line that a POSIX shell splits into these words again.
std::string shell_line(const Words& words);

}  // namespace anyfer::host
