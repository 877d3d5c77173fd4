#include "backends/device.hpp"

#include "backends/jpeg/decoder.hpp"
#include "core/error.hpp"

namespace anyfer {

void Stream::queue_copy(Address to, Address from, size_t bytes) {
  const std::shared_ptr<std::byte> staged = allocate_on_host(bytes);
  download({staged.get(), bytes}, from);
  upload(to, {staged.get(), bytes});
}

Encoder& Recording::reopen(size_t) { fail("this device cannot update a recording"); }

void Stream::follow(void*) { fail("only a CUDA device can work on another library's stream"); }

void Stream::precede(void* other_stream) { Stream::follow(other_stream); }

std::shared_ptr<std::byte> Device::allocate_pinned(size_t bytes) { return allocate_on_host(bytes); }

std::unique_ptr<Buffer> Device::borrow(void*, size_t) {
  fail("{} cannot use device memory from another library; only a CUDA device can", info().id);
}

std::unique_ptr<JpegDecoder> Device::create_jpeg_decoder() { return nullptr; }

}  // namespace anyfer
