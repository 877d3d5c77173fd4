#pragma once

#include "backends/device.hpp"

namespace anyfer::cpu {

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(size_t bytes);
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  ~HostBuffer() override;

  size_t size() const override { return size_; }
  std::byte* data() const { return data_; }

 private:
  size_t size_;
  std::byte* data_ = nullptr;
};

inline std::byte* pointer_to(Address address) {
  return static_cast<HostBuffer*>(address.buffer)->data() + address.offset;
}

inline const float* floats_in(const std::shared_ptr<Buffer>& buffer) {
  return reinterpret_cast<const float*>(pointer_to({buffer.get()}));
}

}  // namespace anyfer::cpu
