#include "backends/cpu/task_list.hpp"

#include <algorithm>

#include "backends/cpu/memory.hpp"
#include "backends/cpu/scratch_pool.hpp"
#include "backends/cpu/thread_pool.hpp"

namespace anyfer::cpu {
namespace {

struct BoundKernel {
  const TaskKernel* kernel;
  TaskMemory memory;
};

class TaskList final : public Recording, private Job {
 public:
  TaskList(ThreadPool& pool, ScratchPool& scratch_pool, std::vector<BoundKernel> steps, size_t scratch_bytes)
      : pool_(pool), scratch_pool_(scratch_pool), steps_(std::move(steps)), scratch_bytes_(scratch_bytes) {
    scratch_pool_.give_back(take_scratch());  // So that a run finds it there.
  }

  void launch(Stream&) override {
    scratch_ = take_scratch();
    for (const BoundKernel& step : steps_) {
      current_ = &step;
      pool_.run(*this, static_cast<int>(step.kernel->task_count()));
    }
    scratch_pool_.give_back(std::move(scratch_));
  }

 private:
  ScratchPool::Block take_scratch() const { return scratch_pool_.take(scratch_bytes_ * pool_.size()); }

  void run(int task, int thread) const noexcept override {
    TaskMemory memory = current_->memory;
    memory.scratch = reinterpret_cast<float*>(scratch_.memory.get() + thread * scratch_bytes_);
    current_->kernel->run(task, memory);
  }

  ThreadPool& pool_;
  ScratchPool& scratch_pool_;
  std::vector<BoundKernel> steps_;
  size_t scratch_bytes_;        ///< For each thread.
  ScratchPool::Block scratch_;  ///< During a run.
  const BoundKernel* current_ = nullptr;
};

class TaskEncoder final : public Encoder {
 public:
  TaskEncoder(ThreadPool& pool, ScratchPool& scratch_pool) : pool_(pool), scratch_pool_(scratch_pool) {}

  void begin_step(std::span<const int>) override {}

  void add(const TaskKernel& kernel, const Bindings& bindings) {
    TaskMemory memory{.output = pointer_to(bindings.output)};
    std::ranges::transform(bindings.inputs, memory.inputs.begin(), pointer_to);
    steps_.push_back({&kernel, memory});
    scratch_floats_ = std::max(scratch_floats_, kernel.scratch_floats());
  }

  std::unique_ptr<Recording> finish() override {
    return std::make_unique<TaskList>(pool_, scratch_pool_, std::move(steps_),
                                      round_up(scratch_floats_ * sizeof(float), 64));
  }

 private:
  ThreadPool& pool_;
  ScratchPool& scratch_pool_;
  std::vector<BoundKernel> steps_;
  int64_t scratch_floats_ = 0;
};

}  // namespace

void TaskKernel::record(Encoder& encoder, const Bindings& bindings) const {
  static_cast<TaskEncoder&>(encoder).add(*this, bindings);
}

std::unique_ptr<Encoder> create_task_encoder(ThreadPool& pool, ScratchPool& scratch_pool) {
  return std::make_unique<TaskEncoder>(pool, scratch_pool);
}

}  // namespace anyfer::cpu
