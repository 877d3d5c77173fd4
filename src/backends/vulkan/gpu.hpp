#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "backends/vulkan/capabilities.hpp"

namespace anyfer::vulkan {

/// Destroys an object of a Vulkan device.
template <class Handle>
class Owned {
 public:
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned(VkDevice device, Destroy destroy) : device_(device), destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle) destroy_(device_, handle, nullptr);
  }

  Handle handle = nullptr;

 private:
  VkDevice device_;
  Destroy destroy_;
};

/// An open device and its one queue. All that lives in the device shares in owning it.
///
/// Submissions are numbered by tickets, and finish in their order. Once the device is lost, every submission and every
/// wait fails, so that no result of a run that was cut short is ever read.
class Gpu {
 public:
  Gpu(const Capabilities& capabilities, const Switches& switches, const Api& functions = api());
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  const Api vk;
  const Capabilities capabilities;
  const Limits limits;
  const bool maps_memory;  ///< Whether the host reads and writes the device's buffers in place.

  VkDevice device() const { return device_; }
  uint32_t queue_family() const { return queue_family_; }
  /// Zero if the queue has no timestamps.
  int timestamp_bits() const { return timestamp_bits_; }
  /// Names the device, its driver and our shaders, for files that hold only while those stay the same.
  std::string cache_path(std::string_view extension) const;

  uint64_t submit(VkCommandBuffer commands);
  void wait(uint64_t ticket);
  /// For destructors.
  void wait_quietly(uint64_t ticket) noexcept;

 private:
  void choose_queue_family();
  void create_device();
  uint64_t finished();
  /// As check(), and remembers a lost device.
  void watch(VkResult result, std::string_view action);

  VkDevice device_ = nullptr;
  uint32_t queue_family_ = 0;
  int timestamp_bits_ = 0;
  VkQueue queue_ = nullptr;
  VkSemaphore timeline_ = nullptr;
  std::mutex queue_mutex_;
  uint64_t last_ticket_ = 0;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace anyfer::vulkan
