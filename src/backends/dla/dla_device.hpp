#pragma once

#include "backends/device.hpp"

namespace anyfer::dla {

/// Whether cuDLA loads.
bool is_installed();

/// At least 1: fails with the reason where there is no cuDLA or no DLA.
int device_count();

/// A core of a Jetson's DLA, which runs Loadable steps. The device's memory is the host's, and the steps around a
/// loadable, such as a detector's letterbox and NMS, run on `threads` of the CPU.
std::shared_ptr<Device> open_device(int core, int threads);

/// Whether a DLA is among the devices of an id or a spec, such as "multi:DLA,dla:1".
bool names_a_dla(std::string_view devices);

}  // namespace anyfer::dla
