#include "backends/cpu/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"

namespace anyfer::cpu {

HostBuffer::HostBuffer(size_t bytes) : size_(bytes) {
  constexpr size_t kCacheLine = 64, kHugePage = size_t{2} << 20;
  const bool is_large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePage : kCacheLine, std::max<size_t>(bytes, 1)) != 0) {
    fail("out of memory: cannot allocate {} MB", bytes >> 20);
  }
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);  // Only a hint, for fewer misses of the TLB.
  data_ = static_cast<std::byte*>(memory);
}

HostBuffer::~HostBuffer() { std::free(data_); }

}  // namespace anyfer::cpu
