#pragma once

// For suites that link the runtime.

#include <cstdio>

#include "runtime/devices.hpp"

namespace anyfer::testing {

/// Every device on which a kernel runs. The first call prints which those are, and why the others are not.
inline const std::vector<std::shared_ptr<Device>>& usable_devices() {
  static const auto devices = [] {
    std::vector<std::shared_ptr<Device>> found;
    for (const DeviceReport& report : survey_devices()) {
      std::printf("%s: %s\n", report.info.id.c_str(), report.problem.empty() ? "tested" : report.problem.c_str());
      if (report.problem.empty()) found.push_back(open_device(report.info.id).device);
    }
    return found;
  }();
  return devices;
}

}  // namespace anyfer::testing
