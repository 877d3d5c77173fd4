#include "backends/weight_store.hpp"

#include <xxhash.h>

#include "core/error.hpp"

namespace anyfer {

WeightStore::WeightStore(std::shared_ptr<Device> device)
    : device_(std::move(device)), stream_(device_->create_stream()) {}

std::shared_ptr<Buffer> WeightStore::packed(const Tensor& source, const std::string& format,
                                            const std::function<Tensor()>& pack) {
  const XXH128_hash_t hash = XXH3_128bits(source.bytes().data(), source.bytes().size());
  const std::string key = text("{:x} {:x} {} {}", hash.high64, hash.low64, to_string(source.type()), format);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Buffer> buffer = buffers_[key].lock();
  if (!buffer) {
    const Tensor tensor = pack();
    buffer = device_->allocate(tensor.bytes().size());
    stream_->upload({buffer.get()}, tensor.bytes());
    buffers_[key] = buffer;
  }
  return buffer;
}

std::shared_ptr<Buffer> WeightStore::plain(const Tensor& tensor) {
  return packed(tensor, "plain", [&] { return tensor; });
}

size_t WeightStore::bytes() {
  const std::scoped_lock lock(mutex_);
  size_t total = 0;
  for (const auto& [key, copy] : buffers_) {
    if (const std::shared_ptr<Buffer> buffer = copy.lock()) total += buffer->size();
  }
  return total;
}

}  // namespace anyfer
