#pragma once

#include <map>
#include <string>

namespace anyfer::host {

/// What ROCm, and so PyTorch and TensorFlow, need on an AMD chip that they have no kernels for. Vulkan needs none of
/// it.
struct RocmAdvice {
  std::map<std::string, std::string> settings;
  std::string remark;
};

/// `rocm_version` is empty where it is unknown, and a recent one is then assumed.
RocmAdvice rocm_advice(const std::string& gfx_target, const std::string& rocm_version);

/// As NAME=VALUE NAME=VALUE.
std::string spell_settings(const std::map<std::string, std::string>& settings);

}  // namespace anyfer::host
