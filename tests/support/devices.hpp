#pragma once

// For suites that link the runtime.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "runtime/devices.hpp"

namespace anyfer::testing {

/// Every device on which a kernel runs, but for software drivers, which are slow; or just the one that
/// ANYFER_TEST_DEVICE names. The first call prints which those are, and why the others are not.
inline const std::vector<std::shared_ptr<Device>>& usable_devices() {
  static const auto devices = [] {
    if (const char* only = std::getenv("ANYFER_TEST_DEVICE")) return std::vector{open_device(only).device};
    std::vector<std::shared_ptr<Device>> found;
    for (DeviceReport& report : survey_devices()) {
      const std::pair<std::string, std::string> software{"type", "software"};
      if (std::ranges::count(report.info.properties, software) > 0) report.problem = "a software driver";
      if (report.info.id.starts_with("dla")) report.problem = "it runs only loadables";
      std::printf("%s: %s\n", report.info.id.c_str(), report.problem.empty() ? "tested" : report.problem.c_str());
      if (report.problem.empty()) found.push_back(open_device(report.info.id).device);
    }
    return found;
  }();
  return devices;
}

}  // namespace anyfer::testing
