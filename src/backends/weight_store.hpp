#pragma once

#include <map>
#include <mutex>

#include "backends/device.hpp"

namespace anyfer {

/// A model's weights on one device. They are found by content, so plans for different shapes share one copy, and a copy
/// is freed with the last kernel that holds it.
class WeightStore {
 public:
  explicit WeightStore(std::shared_ptr<Device> device);

  /// The device's copy of pack(). `format` tells apart all the ways in which the same source is packed.
  std::shared_ptr<Buffer> packed(const Tensor& source, const std::string& format, const std::function<Tensor()>& pack);
  /// The device's copy of the tensor as it is.
  std::shared_ptr<Buffer> plain(const Tensor& tensor);

  /// The size of all copies that are alive.
  size_t bytes();

  const std::shared_ptr<Device>& device() const { return device_; }

 private:
  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Buffer>> buffers_;
};

}  // namespace anyfer
