#pragma once

// Container settings as YAML.

#include "host/container/settings.hpp"

namespace anyfer::host {

std::string compose_file(const ContainerSettings& settings);
std::string kubernetes_pod(const ContainerSettings& settings);

}  // namespace anyfer::host
