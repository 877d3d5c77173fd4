#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/device.hpp"

namespace anyfer {

struct OpenedDevice {
  std::shared_ptr<Device> device;
  std::string notice;  ///< One line for the user where `auto` chose the CPU, with the reason; else empty.
};

/// Whether `spec` has the form auto, gpu, cpu or cuda[:N], in any letter case.
bool is_device_spec(const std::string& spec);

/// Opens the device that `spec` names, or fails and says why: only `auto` falls back. `threads` is for the CPU, where 0
/// means all that the process may use.
OpenedDevice open_device(const std::string& spec, int threads = 0);

struct DeviceReport {
  DeviceInfo info;
  std::string problem;  ///< Empty if a kernel has just run on the device and given the right answer.
};

/// Tries every device. A back end that offers none is listed once, under its own name, with the reason.
std::vector<DeviceReport> survey_devices();

}  // namespace anyfer
