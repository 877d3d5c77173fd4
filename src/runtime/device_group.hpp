#pragma once

#include "runtime/devices.hpp"

namespace anyfer {

/// What a device spec names. Only `multi:` has several devices: `hetero:` is one that is made of others.
struct DeviceGroup {
  static constexpr size_t kMaxDevices = 32;

  std::vector<std::shared_ptr<Device>> devices;
  std::string notice;  ///< As in OpenedDevice.

  /// "cuda:0", or "multi:cuda:0,cpu".
  std::string id() const;
};

/// Whether `spec` names one device, or is multi:A,B... or hetero:A,B... of two or more that are not `auto`.
bool is_group_spec(const std::string& spec);

/// Opens every device that `spec` names, or fails as open_device does.
DeviceGroup open_devices(const std::string& spec, int threads = 0);

}  // namespace anyfer
