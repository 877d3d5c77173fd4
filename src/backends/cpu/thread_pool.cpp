#include "backends/cpu/thread_pool.hpp"

#include <hwy/cache_control.h>

#include <chrono>
#include <system_error>

#include "core/error.hpp"
#include "core/waiting.hpp"

namespace anyfer::cpu {
namespace {

/// Long enough to bridge the gap between two steps of a run, as waking from sleep takes tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{200};

template <class T>
void wait_for_change(const std::atomic<T>& value, T old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!conserves_cpu && value == old && std::chrono::steady_clock::now() < deadline) hwy::Pause();
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++announcements_;
  announcements_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Job& job, int tasks) {
  if (tasks <= 1 || workers_.empty()) {
    for (int task = 0; task < tasks; ++task) job.run(task, 0);
    return;
  }
  const std::scoped_lock lock(turn_);
  job_ = &job;
  unfinished_ = tasks;
  const auto boundary = [&](int64_t thread) { return static_cast<int32_t>(thread * tasks / size()); };
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].unclaimed.store({boundary(thread), boundary(thread + 1)}, std::memory_order_release);
  }
  ++announcements_;
  announcements_.notify_all();
  drain(0);
  for (int left = unfinished_; left != 0; left = unfinished_) wait_for_change(unfinished_, left);
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = announcements_; !stopping_; seen = announcements_) {
    drain(thread);
    wait_for_change(announcements_, seen);
  }
}

void ThreadPool::drain(int thread) {
  int finished = 0;
  for (int distance = 0; distance < size(); ++distance) {
    std::atomic<Range>& unclaimed = shares_[(thread + distance) % size()].unclaimed;
    const bool own = distance == 0;  // The owner takes from the front, the others from the back.
    for (Range range = unclaimed; range.begin < range.end; range = unclaimed) {
      const Range rest = own ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (!unclaimed.compare_exchange_weak(range, rest)) continue;
      job_->run(own ? range.begin : rest.end, thread);
      ++finished;
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

}  // namespace anyfer::cpu
