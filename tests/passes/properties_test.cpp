// What must hold for any graph.

#include <random>

#include "passes/optimise.hpp"
#include "passes/plan_memory.hpp"
#include "passes/rebatch.hpp"
#include "schedules.hpp"

namespace anyfer::testing {
namespace {

TEST(AnyGraph, ItsScheduleGivesTheReferencesResults) {
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    const Precision precision = seed % 4 == 0 ? Precision::f16 : Precision::f32;
    const std::vector<Tensor> inputs = random_inputs(graph, seed), expected = run_reference(graph, inputs);
    const std::vector<Tensor> actual = run_schedule(make_schedule(graph, precision, 1 + seed % 3), graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(tensors_near(actual[i], expected[i], precision == Precision::f32 ? 1e-5 : 5e-3));
    }
  }
}

Tensor item_of(const Tensor& batch, int64_t item) {
  return read_view(batch, View::row_major(batch.shape()).sliced(0, item, 1));
}

TEST(AnyGraph, ABatchEqualsSingleRuns) {
  constexpr int64_t kBatch = 3;
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph single = random_graph(seed), batched = rebatch(optimise(single), kBatch);
    const std::vector<Tensor> inputs = random_inputs(batched, seed);
    const std::vector<Tensor> actual = run_schedule(make_schedule(batched, Precision::f32, 1), batched, inputs);
    for (int64_t item = 0; item < kBatch; ++item) {
      const std::vector<Tensor> expected = run_reference(single, {item_of(inputs[0], item), item_of(inputs[1], item)});
      for (size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(tensors_near(item_of(actual[i], item), expected[i], 1e-5));
    }
  }
}

TEST(Rebatch, RefusesAPortWithoutABatchAxis) {
  Graph graph;
  graph.outputs = {{"boxes", reshape(add_input(graph, "x", {DType::f32, {1, 8}}), {2, 4})}};
  EXPECT_EQ(error_of([&] { rebatch(graph, 2); }),
            "cannot run in batches: \"boxes\" is f32[2, 4], whose first dimension is not 1");
}

/// Adds a step that reads what the given steps wrote, and writes `storage`.
void add_step(Schedule& schedule, const std::vector<int>& sources, int storage) {
  Step step{.op = Pointwise{}, .output = {.storage = storage}};
  for (int source : sources) step.inputs.push_back(schedule.steps[source].output);
  schedule.steps.push_back(step);
  schedule.after.push_back(sources);
}

int add_storage(Schedule& schedule, size_t bytes) {
  schedule.storages.push_back({Storage::Kind::arena, bytes});
  return static_cast<int>(schedule.storages.size()) - 1;
}

/// Some storages have several writers, as a Concat's has.
Schedule random_dependencies(unsigned seed) {
  std::mt19937 random(seed);
  Schedule schedule;
  for (int step = 0; step < 25; ++step) {
    std::vector<int> sources(step == 0 ? 0 : random() % 3);
    for (int& source : sources) source = step - 1 - static_cast<int>(random() % std::min(step, 6));
    const bool shares = step > 0 && random() % 4 == 0;
    add_step(schedule, sources,
             shares ? schedule.steps[random() % step].output.storage : add_storage(schedule, 1 + random() % 2000));
  }
  return schedule;
}

TEST(MemoryPlanner, StoragesThatMayBeLiveTogetherNeverOverlap) {
  int shared = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const Schedule original = random_dependencies(seed);
    Schedule schedule = original;
    plan_memory(schedule, 1 + static_cast<int>(seed % 5));
    const auto done = done_before(schedule);
    std::vector<std::vector<int>> users(schedule.storages.size());
    for (int step = 0; step < std::ssize(schedule.steps); ++step) {
      for (int source : original.after[step]) ASSERT_TRUE(done[step][source]);
      for (const Operand& input : schedule.steps[step].inputs) users[input.storage].push_back(step);
      users[schedule.steps[step].output.storage].push_back(step);
    }
    for (size_t a = 0; a < users.size(); ++a) {
      const Storage& first = schedule.storages[a];
      ASSERT_EQ(first.arena_offset % 64, 0);
      ASSERT_LE(first.arena_offset + first.bytes, schedule.arena_bytes);
      for (size_t b = a + 1; b < users.size(); ++b) {
        const Storage& second = schedule.storages[b];
        if (first.arena_offset >= second.arena_offset + second.bytes) continue;
        if (second.arena_offset >= first.arena_offset + first.bytes) continue;
        ++shared;
        for (int earlier : users[a]) {
          for (int later : users[b]) ASSERT_TRUE(done[later][earlier]) << "storages " << a << " and " << b;
        }
      }
    }
  }
  EXPECT_GT(shared, 1000);
}

TEST(MemoryPlanner, AChainTakesTurnsInTwoBlocks) {
  Schedule schedule;
  add_step(schedule, {}, add_storage(schedule, 1024));
  for (int step = 1; step < 10; ++step) add_step(schedule, {step - 1}, add_storage(schedule, 1024));
  plan_memory(schedule, 4);
  EXPECT_EQ(schedule.arena_bytes, 2048);
}

TEST(MemoryPlanner, BranchesWaitForEachOtherOnlyBeyondTheConcurrency) {
  Schedule fork;
  for (const std::vector<int>& sources : std::vector<std::vector<int>>{{}, {0}, {0}, {0, 1, 2}}) {
    add_step(fork, sources, add_storage(fork, 256));
  }
  Schedule serial = fork;
  plan_memory(fork, 2);
  plan_memory(serial, 1);
  EXPECT_EQ(fork.after, (std::vector<std::vector<int>>{{}, {0}, {0}, {2, 1}}));
  EXPECT_TRUE(done_before(serial)[2][1]);
}

}  // namespace
}  // namespace anyfer::testing
