#pragma once

#include <atomic>

#include "runtime/device_group.hpp"
#include "serving/in_order.hpp"
#include "serving/tensor_executor.hpp"
#include "serving/worker_pool.hpp"

namespace anyfer {

struct ServingOptions {
  int max_batch = 1;  ///< Above 1, requests are batched dynamically.
  BatchingPolicy batching;
  std::optional<QueueLimits> queue;  ///< If set, every run goes through the queue.
  int workers = 0;                   ///< The most runs at once on each device; 0 leaves that to the device.
  /// What the devices are timed on, and what a shared executor holds for a job without inputs. By default, random
  /// values.
  std::vector<Tensor> samples;
  Notify notify;
};

/// A model made ready for a group of devices and one set of shapes. It serves any number of Requests from any threads,
/// with one copy of the weights on each device.
///
/// On one device each Request has an executor of its own, and run() does not queue. With several devices, batching or a
/// limit, the requests share the pool's executors. Even then, without batching, one with tensors on the first device
/// brings its own, to work on them in place.
class Plan {
 public:
  Plan(std::shared_ptr<Model> model, DeviceGroup group, PlanOptions options, ServingOptions serving = {});

  const Model& model() const { return *model_; }
  const DeviceGroup& group() const { return group_; }
  /// For one request on a device of the group; of the first segment, if there are several.
  const ExecutionPlan& plan(size_t device = 0) const { return *plans_.at(device); }
  const std::vector<Port>& inputs() const { return plan().inputs(); }
  /// As the model declares them if it is segmented.
  const std::vector<Port>& outputs() const { return is_segmented_ ? model_->network().outputs : plan().outputs(); }
  bool is_segmented() const { return is_segmented_; }
  bool shares_executors() const { return shares_executors_; }

  /// How many requests in flight keep every device busy.
  int best_request_count() const;
  std::vector<Share> shares() const;
  /// Of the weights and the shared executors, on all devices. No request may be running.
  size_t device_bytes() const;

  /// The memory of its steps, and of the executors that it shares or keeps. Of its weights, it counts those that are
  /// not in `counted` yet, and adds them. Any thread may ask at any time.
  size_t held_bytes(CountedBuffers& counted) const;

  /// From now on, the executor of a request that is destroyed waits for the next request, with its memory and its
  /// recordings.
  void keep_executors() { keeps_executors_ = true; }

 private:
  friend class Request;

  WorkerPool::Target target_for(size_t device, const ServingOptions& serving) const;
  std::unique_ptr<Executor> make_shared_executor(size_t device, int size) const;
  std::optional<double> time_a_round(std::span<Executor* const> executors) const;
  std::unique_ptr<TensorExecutor> take_own_executor();
  void give_back(std::unique_ptr<TensorExecutor> executor);

  std::shared_ptr<Model> model_;
  DeviceGroup group_;
  PlanOptions options_;
  bool batches_, shares_executors_;
  std::vector<Tensor> samples_;  ///< Only until the shared executors have been made.
  std::vector<std::shared_ptr<const ExecutionPlan>> plans_;
  bool is_segmented_ = false;

  std::atomic<bool> keeps_executors_ = false;
  mutable std::mutex mutex_;                           // Guards the next three members.
  std::vector<const TensorExecutor*> kept_executors_;  ///< Whether idle or not.
  SegmentPlan unused_first_;                           ///< Of a segmented model, until the first executor takes it.
  std::vector<std::unique_ptr<TensorExecutor>> idle_executors_;

  std::atomic<uint64_t> unqueued_runs_ = 0;
  InOrder deliveries_;
  std::optional<WorkerPool> pool_;  ///< Last, so that its threads end first.
};

}  // namespace anyfer
