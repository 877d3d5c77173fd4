#pragma once

#include <string_view>

#include "graph/network.hpp"

namespace anyfer::tflite {

inline bool is_model(std::string_view content) { return content.size() >= 8 && content.substr(4, 4) == "TFL3"; }

Network read_model(std::string_view content);

}  // namespace anyfer::tflite
