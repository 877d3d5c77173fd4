#include "runtime/arena_pool.hpp"

#include <algorithm>

namespace anyfer {
namespace {

constexpr size_t kMostSpareBytes = size_t{64} << 20;

/// The host's pages take memory only once they are used, and their first use is slow. So a large arena has room to
/// grow.
size_t with_unused_pages(size_t bytes) {
  constexpr size_t kLeastBytes = size_t{1} << 20, kGrowth = 7, kMostUnusedBytes = size_t{512} << 20;
  return bytes < kLeastBytes ? bytes : bytes + std::min(kGrowth * bytes, kMostUnusedBytes);
}

}  // namespace

ArenaPool::Arena ArenaPool::take(size_t bytes, uint64_t last_number) {
  const std::scoped_lock lock(mutex_);
  const auto merit = [&](const Arena& arena) { return std::pair(arena.number == last_number, arena.buffer->size()); };
  if (const auto best = std::ranges::max_element(idle_, {}, merit); best != idle_.end()) {
    Arena arena = std::move(*best);
    idle_.erase(best);
    if (arena.buffer->size() >= bytes) return arena;
    // Shapes that keep growing would otherwise pay for new memory in every run.
    bytes = std::max(bytes, arena.buffer->size() + std::min(arena.buffer->size(), kMostSpareBytes));
  }
  // One that was too small has been freed by now, so the two never take memory at once.
  return {device_->allocate(device_->info().id == "cpu" ? with_unused_pages(bytes) : bytes), ++made_};
}

void ArenaPool::give_back(Arena arena) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(arena));
}

}  // namespace anyfer
