#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/device.hpp"
#include "backends/vulkan/vulkan_device.hpp"

namespace anyfer {

struct OpenedDevice {
  std::shared_ptr<Device> device;
  std::string notice;  ///< One line for the user, or empty: why `auto` chose the CPU, or the device's warning.
};

/// Whether `spec` has the form auto, gpu, cpu, cuda[:N], vulkan[:N] or dla[:N], in any letter case.
bool is_device_spec(const std::string& spec);

/// Opens the device that `spec` names, or fails and says why: only `auto` falls back, and neither it nor `gpu`
/// takes a software driver. `threads` is for the CPU, where 0 means all that the process may use.
OpenedDevice open_device(const std::string& spec, int threads = 0);

struct DeviceReport {
  DeviceInfo info;
  std::string problem;  ///< Empty if a kernel has just run on the device and given the right answer.
  std::string same_as;  ///< The id of an earlier report, if that is of the same card through another API.
  std::vector<vulkan::FamilyResult> self_test;
};

/// Sets each report's `same_as`. Indices say nothing: the two APIs count cards in their own orders.
void match_cards(std::vector<DeviceReport>& reports);

/// Tries every device. A back end that offers none is listed once, under its own name, with the reason.
/// With `is_thorough`, each Vulkan device first runs its whole self-test.
std::vector<DeviceReport> survey_devices(bool is_thorough = false);

}  // namespace anyfer
