#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace anyfer::cpu {

/// Work in independent pieces.
class Job {
 public:
  virtual ~Job() = default;
  /// `thread` is below the pool's size, and no two tasks of a job run with the same one at once.
  virtual void run(int task, int thread) const noexcept = 0;
};

/// Each thread starts on its own consecutive share of a job's tasks, so that from layer to layer it meets the part of
/// the image that its cache holds, and then takes what the others have left. A job never waits for a thread to wake.
class ThreadPool {
 public:
  /// The caller of run() counts as one of the threads.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Returns when tasks 0 to `tasks` - 1 are done. Allocates nothing. Jobs from several threads take turns.
  void run(const Job& job, int tasks);

 private:
  struct alignas(8) Range {
    int32_t begin = 0, end = 0;
  };
  struct alignas(64) Share {
    std::atomic<Range> unclaimed;
  };

  void serve(int thread);
  void drain(int thread);
  void stop();

  std::mutex turn_;
  const Job* job_ = nullptr;  ///< Read only by a thread that has claimed a task, which keeps the job from ending.
  std::vector<Share> shares_;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> announcements_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace anyfer::cpu
