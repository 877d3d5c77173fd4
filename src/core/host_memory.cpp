#include "core/host_memory.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <new>

#include "core/error.hpp"

namespace anyfer {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kLeastMappedBytes = SIZE_MAX;  // The sanitizer guards only the heap.
constexpr size_t kLeastAlignedBytes = 0;        // And there, only the ends of a block.
#else
constexpr size_t kLeastMappedBytes = size_t{1} << 20;
/// The heap is slow to align a block, so a smaller one is taken with room to spare.
constexpr size_t kLeastAlignedBytes = size_t{64} << 10;
#endif

[[noreturn]] void fail_for_lack_of(size_t bytes) { fail("out of memory: cannot allocate {} MB", bytes >> 20); }

/// It starts on a huge page, of which it has as many as fit: those take fewer faults and fewer misses of the TLB.
std::shared_ptr<std::byte> map_pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t mapped = bytes + kHugePage;
  void* const pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail_for_lack_of(bytes);
  std::byte* const start = static_cast<std::byte*>(pages) + -reinterpret_cast<uintptr_t>(pages) % kHugePage;
  madvise(start, bytes, MADV_HUGEPAGE);  // Only a hint.
  return {start, [pages, mapped](std::byte*) { munmap(pages, mapped); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_on_host(size_t bytes) {
  constexpr std::align_val_t kAlignment{64};
  if (bytes < kLeastAlignedBytes) {
    const auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + static_cast<size_t>(kAlignment));
    return {block, block.get() + -reinterpret_cast<uintptr_t>(block.get()) % static_cast<size_t>(kAlignment)};
  }
  void* const start = operator new(bytes, kAlignment, std::nothrow);
  if (!start) fail_for_lack_of(bytes);
  return {static_cast<std::byte*>(start), [](std::byte* memory) { operator delete(memory, kAlignment); }};
}

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  return bytes >= kLeastMappedBytes ? map_pages(bytes) : allocate_on_host(bytes);
}

std::shared_ptr<std::byte> allocate_zeros(size_t bytes) {
  std::shared_ptr<std::byte> memory = allocate_pages(bytes);
  if (bytes < kLeastMappedBytes) std::memset(memory.get(), 0, bytes);  // New pages hold zeros already.
  return memory;
}

}  // namespace anyfer
