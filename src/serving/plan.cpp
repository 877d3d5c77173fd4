#include "serving/plan.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "runtime/step_runner.hpp"

namespace anyfer {
namespace {

constexpr size_t kMostWorkers = 8;

/// A run that needs much memory fills the device by itself, and a second worker only hides its copies.
int useful_workers(const ExecutionPlan& plan, int batch) {
  constexpr size_t kBytesOfWorkers = size_t{256} << 20;
  const size_t fitting = kBytesOfWorkers / (plan.schedule().arena_bytes * batch + 1);
  return std::min<int>(std::clamp<size_t>(fitting, 2, kMostWorkers), plan.device().concurrency());
}

TensorExecutor& for_tensors(Executor* executor) { return *static_cast<TensorExecutor*>(executor); }

}  // namespace

Plan::Plan(std::shared_ptr<Model> model, DeviceGroup group, PlanOptions options, ServingOptions serving)
    : model_(std::move(model)),
      group_(std::move(group)),
      options_(std::move(options)),
      batches_(serving.max_batch > 1),
      shares_executors_(group_.devices.size() > 1 || batches_ || serving.queue || serving.workers > 0),
      samples_(std::move(serving.samples)) {
  std::vector<WorkerPool::Target> targets;
  for (size_t device = 0; device < group_.devices.size(); ++device) {
    const SegmentPlan first = model_->plan_first_segment(group_.devices[device], options_);
    plans_.push_back(first.plan);
    is_segmented_ = first.segment != nullptr;
    if (is_segmented_ && !shares_executors_) unused_first_ = first;
    targets.push_back(target_for(device, serving));
  }
  if (is_segmented_)
    options_.tune.reset();  // Each further executor plans such a model anew, and finds the timings there.
  if (shares_executors_ && samples_.empty()) samples_ = random_inputs(plan());
  pool_.emplace(
      std::move(targets),
      WorkerPool::Options{.batching = serving.batching,
                          .queue = serving.queue.value_or(QueueLimits()),
                          .readiness = shares_executors_ ? WorkerPool::Readiness::all : WorkerPool::Readiness::none,
                          .time_a_round = [this](auto executors) { return time_a_round(executors); },
                          .notify = std::move(serving.notify)});
  samples_.clear();
}

WorkerPool::Target Plan::target_for(size_t device, const ServingOptions& serving) const {
  int workers = serving.workers > 0 ? serving.workers : useful_workers(plan(device), serving.max_batch);
  // Requests that bring their own memory need only threads, and a CPU device of one thread works on the caller's.
  if (!shares_executors_) workers = std::max<int>(kMostWorkers, std::thread::hardware_concurrency());
  return {group_.devices[device]->info().id, workers, batch_sizes_up_to(serving.max_batch),
          [this, device](int size) { return make_shared_executor(device, size); }};
}

std::unique_ptr<Executor> Plan::make_shared_executor(size_t device, int size) const {
  PlanOptions options = options_;
  options.stacked_items = size;
  const auto make = [&] {
    return std::make_unique<TensorExecutor>(*model_, group_.devices[device], options, TensorExecutor::Use::shared);
  };
  std::unique_ptr<TensorExecutor> executor = size == 1 ? make() : in_context("requests cannot be batched", make);
  Runner& runner = executor->runner();
  for (size_t i = 0; i < samples_.size(); ++i) {
    // The slices that no request fills are computed too, so they hold zeros and not what was there.
    runner.set_input(i, size == 1 ? samples_[i] : Tensor(runner.plan().inputs()[i].type));
  }
  return executor;
}

std::optional<double> Plan::time_a_round(std::span<Executor* const> executors) const {
  constexpr double kMostLoopingMs = 2000;  // On samples, a loop may never end.
  try {
    return time_a_run([&] {
      for (Executor* executor : executors) {
        Runner& runner = for_tensors(executor).runner();
        runner.interrupt_when([stopwatch = Stopwatch()] { return stopwatch.elapsed() > kMostLoopingMs; });
        runner.start();
      }
      for (Executor* executor : executors) for_tensors(executor).runner().stream().synchronise();
    });
  } catch (const Error&) {
    if (!is_segmented_) throw;
    return std::nullopt;  // The samples may just be no valid shapes, and the requests will tell the pace.
  }
}

std::unique_ptr<TensorExecutor> Plan::take_own_executor() {
  SegmentPlan first;
  if (const std::scoped_lock lock(mutex_); idle_executors_.empty()) {
    first = std::exchange(unused_first_, {});
  } else {
    std::unique_ptr<TensorExecutor> executor = std::move(idle_executors_.back());
    idle_executors_.pop_back();
    return executor;
  }
  auto executor = std::make_unique<TensorExecutor>(
      *model_, group_.devices[0], options_, keeps_executors_ ? TensorExecutor::Use::cached : TensorExecutor::Use::own,
      std::move(first));
  const std::scoped_lock lock(mutex_);
  if (keeps_executors_) kept_executors_.push_back(executor.get());
  return executor;
}

void Plan::give_back(std::unique_ptr<TensorExecutor> executor) {
  if (!keeps_executors_) return;
  const std::scoped_lock lock(mutex_);
  idle_executors_.push_back(std::move(executor));
}

int Plan::best_request_count() const { return shares_executors_ ? pool_->best_job_count() : useful_workers(plan(), 1); }

std::vector<Share> Plan::shares() const {
  std::vector<Share> shares = pool_->shares();
  const uint64_t runs = unqueued_runs_;
  shares[0].requests += runs;
  shares[0].runs += runs;
  return shares;
}

size_t Plan::held_bytes(CountedBuffers& counted) const {
  size_t bytes = 0;
  for (const std::shared_ptr<const ExecutionPlan>& each : plans_)
    bytes += each->own_bytes() + each->weight_bytes(counted);
  for (Executor* executor : pool_->executors()) bytes += for_tensors(executor).held_bytes();
  const std::scoped_lock lock(mutex_);
  for (const TensorExecutor* executor : kept_executors_) bytes += executor->held_bytes();
  return bytes;
}

size_t Plan::device_bytes() const {
  size_t bytes = 0;
  for (const std::shared_ptr<const ExecutionPlan>& each : plans_) bytes += each->weights().bytes();
  for (Executor* executor : pool_->executors()) bytes += for_tensors(executor).device_bytes();
  return bytes;
}

}  // namespace anyfer
