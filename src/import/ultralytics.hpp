#pragma once

#include <map>
#include <string>

#include "import/companions.hpp"

namespace anyfer {

/// What Ultralytics' exporter describes a model with, from its YAML, JSON or Python text. The values are Python
/// literals, as that exporter writes them into an ONNX file. Fails on text that is no mapping.
std::map<std::string, std::string> read_ultralytics_metadata(const std::string& description);

/// The same from the metadata.yaml beside a model. Empty if there is none, or if it names no classes.
std::map<std::string, std::string> read_ultralytics_metadata(const Companions& companions);

}  // namespace anyfer
