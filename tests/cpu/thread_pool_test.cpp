#include "backends/cpu/thread_pool.hpp"

#include <gtest/gtest.h>

#include <ctime>
#include <latch>

namespace anyfer::cpu {
namespace {

/// Counts how often each task runs, and how often two share a thread's number at once.
struct Tally final : Job {
  Tally(int tasks, int threads) : runs(tasks), in_use(threads) {}

  void run(int task, int thread) const noexcept override {
    clashes += in_use[thread].exchange(true);
    ++runs[task];
    in_use[thread] = false;
  }

  mutable std::vector<int> runs;
  mutable std::vector<std::atomic<bool>> in_use;
  mutable std::atomic<int> clashes = 0;
};

/// Ends only if all its tasks run at the same time.
struct Meeting final : Job {
  explicit Meeting(int tasks) : arrivals(tasks) {}
  void run(int, int) const noexcept override { arrivals.arrive_and_wait(); }

  mutable std::latch arrivals;
};

void expect_each_task_runs_once(ThreadPool& pool) {
  for (int round = 0; round < 500; ++round) {
    const int tasks = round % 50;
    const Tally tally(tasks, pool.size());
    pool.run(tally, tasks);
    ASSERT_EQ(tally.runs, std::vector(tasks, 1));
    ASSERT_EQ(tally.clashes, 0);
  }
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    expect_each_task_runs_once(pool);
  }
}

TEST(ThreadPool, TakesJobsFromSeveralThreads) {
  ThreadPool pool(3);
  std::jthread callers[4];
  for (std::jthread& caller : callers) caller = std::jthread([&] { expect_each_task_runs_once(pool); });
}

TEST(ThreadPool, IdleWorkersSleepAndWakeAgain) {
  ThreadPool pool(4);
  for (int round = 0; round < 2; ++round) {
    pool.run(Meeting(4), 4);
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);
  }
}

}  // namespace
}  // namespace anyfer::cpu
