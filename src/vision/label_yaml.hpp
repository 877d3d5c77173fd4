#pragma once

#include <yaml-cpp/yaml.h>

#include "vision/labels.hpp"

namespace anyfer {

/// From a list of names, or a map from each class to its name. Empty without either.
Labels names_in(const YAML::Node& node);

}  // namespace anyfer
