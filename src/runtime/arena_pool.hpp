#pragma once

#include <mutex>

#include "backends/device.hpp"

namespace anyfer {

/// Working memory that the executions of one model borrow for a run at a time. So it has as many arenas as have been
/// in use at once, each with room for a little more than the most that it was asked for, however many shapes have been
/// planned.
class ArenaPool {
 public:
  struct Arena {
    std::unique_ptr<Buffer> buffer;
    uint64_t number = 0;  ///< No other of the pool ever has it, so a recording can tell that it is still valid.
  };

  explicit ArenaPool(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  /// The arena of that number if it is idle, and else another with at least so many bytes.
  Arena take(size_t bytes, uint64_t last_number);
  void give_back(Arena arena);

 private:
  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::vector<Arena> idle_;
  uint64_t made_ = 0;
};

}  // namespace anyfer
