#include "backends/cpu/scratch_pool.hpp"

#include "core/host_memory.hpp"

namespace anyfer::cpu {

ScratchPool::Block ScratchPool::take(size_t bytes) {
  Block block;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    block = std::move(idle_.back());
    idle_.pop_back();
  }
  return block.memory && block.bytes >= bytes ? std::move(block) : Block{allocate_on_host(bytes), bytes};
}

void ScratchPool::give_back(Block block) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(block));
}

}  // namespace anyfer::cpu
