#pragma once

// A run on the CPU is a list of kernels, each cut into tasks that the pool's threads share.

#include <array>

#include "backends/device.hpp"

namespace anyfer::cpu {

class ScratchPool;
class ThreadPool;

/// The memory that a task works on.
struct TaskMemory {
  std::array<const std::byte*, Pointwise::kMaxInputs> inputs{};
  std::byte* output = nullptr;
  float* scratch = nullptr;  ///< The thread's own, aligned to 64 bytes. It holds whatever the last task left.

  const float* floats(int input) const { return reinterpret_cast<const float*>(inputs[input]); }
  float* output_floats() const { return reinterpret_cast<float*>(output); }
};

class TaskKernel : public Kernel {
 public:
  void record(Encoder& encoder, const Bindings& bindings) const final;

  virtual int64_t task_count() const = 0;
  virtual int64_t scratch_floats() const { return 0; }
  virtual void run(int64_t task, const TaskMemory& memory) const = 0;
};

/// Its recordings run on `pool`, and are done when launch() returns.
std::unique_ptr<Encoder> create_task_encoder(ThreadPool& pool, ScratchPool& scratch_pool);

}  // namespace anyfer::cpu
