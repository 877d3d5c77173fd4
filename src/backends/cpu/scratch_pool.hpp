#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace anyfer::cpu {

/// Lends the kernels' scratch memory for a run at a time. A model may have a plan for every call, and memory of each
/// plan's own would be new to the caches and cost page faults. Any thread may call it.
class ScratchPool {
 public:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
  };

  /// It allocates only if the block that was last given back is too small, or if all are in use.
  Block take(size_t bytes);
  void give_back(Block block);

 private:
  std::mutex mutex_;
  std::vector<Block> idle_;
};

}  // namespace anyfer::cpu
