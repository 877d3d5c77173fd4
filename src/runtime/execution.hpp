#pragma once

#include "runtime/arena_pool.hpp"
#include "runtime/execution_plan.hpp"

namespace anyfer {

/// What one run at a time needs: an arena, a stream, and device memory for each input and output.
class Execution {
 public:
  /// Where the inputs and outputs lie that are not bound to the caller's memory.
  enum class Ports : uint8_t {
    own,
    own_outputs,  ///< The caller binds every input.
    in_arena,     ///< So they have addresses, and keep their contents, only while it has an arena.
  };

  /// With a pool, it has an arena only from borrow_arena() or submit() to release_arena().
  explicit Execution(std::shared_ptr<const ExecutionPlan> plan, std::shared_ptr<ArenaPool> arenas = nullptr,
                     Ports ports = Ports::own);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  const ExecutionPlan& plan() const { return *plan_; }
  const std::shared_ptr<const ExecutionPlan>& shared_plan() const { return plan_; }

  /// Copies a tensor to the device. Fails unless it has the input's type and shape.
  void set_input(size_t index, const Tensor& tensor);
  /// Starts a run. Once the bindings have been used, this allocates nothing.
  void submit();
  void wait();
  /// Does nothing if it has an arena.
  void borrow_arena();
  /// For when the stream has been synchronised.
  void release_arena();
  /// Waits, and copies an output into `tensor`, which has the output's type and shape.
  void read_output(size_t index, Tensor& tensor);
  Tensor output(size_t index);

  /// The steps for which f16 was too narrow, in any run since they were last forgotten. It does not wait.
  std::vector<size_t> overflowed_steps() const;
  void forget_overflows();
  /// Waits, and goes on with another plan that has the same ports. The stream stays, and all addresses outside the
  /// arena.
  void replace_plan(std::shared_ptr<const ExecutionPlan> plan);

  /// Of its own memory for the inputs and outputs, and of the arena while it has one.
  size_t held_bytes() const;

  Stream& stream() const { return *stream_; }
  Address input_address(size_t index) const { return inputs_.addresses.at(index); }
  Address output_address(size_t index) const { return outputs_.addresses.at(index); }
  /// Uses the caller's device memory for a port from now on. It must be aligned to 64 bytes and outlive its use.
  /// On CUDA that updates the recording; other devices record the run anew.
  void bind_input(size_t index, Address address);
  void bind_output(size_t index, Address address);
  /// Returns to its own memory for the port.
  void unbind_input(size_t index);
  void unbind_output(size_t index);

  /// Sets every byte of the arena, so that a test can tell that no kernel reads what none wrote.
  void fill_arena(std::byte value);

 private:
  /// The inputs, or the outputs. Each vector has an entry for each port.
  struct Side {
    std::vector<Address> addresses, own;
    std::vector<bool> is_bound;
    std::vector<const void*> recorded;  ///< The pointers that the recording has.
  };

  void bind(Side& side, size_t index, const Port& port, Address address);
  void move_port(Side& side, size_t index, Address address, bool is_bound);
  /// Changes nothing if it fails.
  void adopt(std::shared_ptr<const ExecutionPlan> plan);
  void note_a_move();
  void record();

  std::shared_ptr<const ExecutionPlan> plan_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<ArenaPool> arenas_;
  Ports ports_;
  ArenaPool::Arena arena_;                     ///< Its number stays when the buffer is released.
  std::unique_ptr<MirroredBuffer> overflows_;  ///< A flag for each step. Null unless the plan is in f16.
  std::vector<std::unique_ptr<Buffer>> port_buffers_;
  Side inputs_, outputs_;
  std::unique_ptr<Recording> recording_;
  const void* recorded_arena_ = nullptr;
  bool is_stale_ = true;  ///< Whether anything has moved since the recording was made or updated.
};

}  // namespace anyfer
