#pragma once

#include <atomic>

namespace anyfer {

/// Whether a thread that waits for a device sleeps at once, instead of spinning for the sake of latency. It is set
/// before a device is opened, and holds for the whole process, as CUDA's own setting does.
inline std::atomic<bool> conserves_cpu = false;

}  // namespace anyfer
