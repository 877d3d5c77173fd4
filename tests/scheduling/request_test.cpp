#include <latch>
#include <set>

#include "scheduling/serving.hpp"
#include "serving/plan_cache.hpp"
#include "support/allocations/counter.hpp"
#include "support/devices.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using OneDevice = Serving;

TEST_F(OneDevice, ManyThreadsShareAModelInEveryKindOfMemory) {
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    compile({device});
    for (const Memory memory : {Memory::host, Memory::pinned, Memory::device}) call_from_threads(4, 5, memory);
    EXPECT_EQ(compiled->shares()[0].requests, 60);
  }
}

TEST_F(OneDevice, ARequestAddsNoCopyOfTheWeights) {
  const auto device = std::make_shared<ScriptedDevice>("a", 0);
  compile({device});
  const size_t weights = device->allocated_bytes;
  EXPECT_EQ(weights, compiled->device_bytes());
  const Request first(compiled), second(compiled);
  EXPECT_EQ(device->allocated_bytes, weights + first.device_bytes() + second.device_bytes());
}

TEST_F(OneDevice, ThreadsCompileOneModelAtOnce) {
  const DeviceGroup group = open_devices("cpu", 2);
  std::vector<std::shared_ptr<Plan>> results(4);
  std::vector<std::jthread> threads(results.size());
  for (int i = 0; i < results.size(); ++i) {
    threads[i] = std::jthread([&, i] { results[i] = std::make_shared<Plan>(model, group, with_side(4 + i / 2)); });
  }
  threads.clear();
  for (const auto& result : results) EXPECT_EQ(&result->plan().weights(), &results[0]->plan().weights());
}

TEST_F(OneDevice, ARunAllocatesNothing) {
  compile(open_devices("cpu", 1).devices);
  const std::unique_ptr<Request> inference = request(1);
  inference->run();
  const int64_t before = allocations();
  inference->run();
  EXPECT_EQ(allocations(), before);
}

TEST_F(OneDevice, RebindingMovesBetweenTensorsInPlaceAndCopies) {
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    compile({device});
    Request inference(compiled);
    std::vector<SharedTensor> inputs(20);
    for (unsigned seed = 0; seed < inputs.size(); ++seed) {
      inputs[seed] = allocate_tensor(compiled->inputs()[0].type, seed % 8 == 3 ? Memory::host : Memory::device, device);
      inputs[seed]->write(random_tensor(inputs[seed]->type, seed).bytes());
    }
    for (const unsigned seed : {0, 1, 0, 3, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 0, 19}) {
      inference.bind_input(0, inputs[seed]);
      inference.run();
      EXPECT_TRUE(answers(inference, seed));
    }
  }
}

TEST_F(OneDevice, ACallbackMaySubmitAgainButNotWait) {
  compile(open_devices("cpu", 1).devices);
  const std::unique_ptr<Request> inference = request(1);
  int calls = 0;
  const Request::Callback again = [&](const std::exception_ptr& error) {
    EXPECT_FALSE(error);
    EXPECT_TRUE(answers(*inference, 1));
    EXPECT_THAT(error_of([&] { inference->wait(); }), HasSubstr("a callback may submit"));
    if (++calls < 5) inference->submit(again);
  };
  inference->submit(again);
  inference->wait();
  EXPECT_EQ(calls, 5);
}

TEST_F(OneDevice, ARunningRequestRefusesChangesAndItsDestructorWaits) {
  compile(open_devices("cpu", 1).devices);
  std::latch gate(1);
  bool has_ended = false;
  const std::unique_ptr<Request> first = request(1);
  std::unique_ptr<Request> second = request(2);
  const SharedTensor output = second->output(0);
  first->submit([&](const std::exception_ptr&) { gate.wait(); });
  second->submit([&](const std::exception_ptr&) { has_ended = true; });
  EXPECT_THROW(second->submit(), Misuse);
  EXPECT_THROW(second->run(), Misuse);
  EXPECT_THROW(second->bind_output(0, output), Misuse);
  gate.count_down();
  second.reset();
  EXPECT_TRUE(has_ended);
}

TEST_F(OneDevice, AFailureReachesTheCallbackAndTheWait) {
  const auto device = std::make_shared<ScriptedDevice>("a", 0);
  compile({device});
  const std::unique_ptr<Request> inference = request(1);
  device->runs_left = 0;
  std::string seen;
  inference->submit([&](const std::exception_ptr& error) { seen = error_of([&] { std::rethrow_exception(error); }); });
  EXPECT_EQ(error_of([&] { inference->wait(); }), "a fell off the bus");
  EXPECT_EQ(seen, "a fell off the bus");
  device->runs_left = 1;
  inference->run();
  inference->wait();
}

using Batching = Serving;

TEST_F(Batching, FullBatchesGoAtOnceAndEachCallerGetsItsOwnAnswer) {
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    compile({device}, {.max_batch = 5, .batching = {.wait_ms = 1e6}, .workers = 2});
    for (const Memory memory : {Memory::host, Memory::device}) call_from_threads(5, 3, memory);
    EXPECT_EQ(compiled->shares()[0].requests, 30);
    EXPECT_EQ(compiled->shares()[0].runs, 6);
  }
}

TEST_F(Batching, ASmallerBatchGoesAtTheDeadline) {
  compile(open_devices("cpu", 1).devices, {.max_batch = 8, .batching = {.wait_ms = 1000}});
  const std::unique_ptr<Request> requests[] = {request(0), request(1), request(2)};
  const Stopwatch stopwatch;
  for (const auto& inference : requests) inference->submit();
  for (const auto& inference : requests) inference->wait();
  EXPECT_GE(stopwatch.elapsed(), 1000);
  EXPECT_EQ(compiled->shares()[0].runs, 1);
  for (unsigned seed = 0; seed < 3; ++seed) EXPECT_TRUE(answers(*requests[seed], seed));
}

TEST_F(Batching, ABatchGoesOnFillingWhileTheDeviceIsBusy) {
  compile({std::make_shared<ScriptedDevice>("a", 20)}, {.max_batch = 8, .batching = {.wait_ms = 0}});
  call_from_threads(16, 8);
  EXPECT_LT(compiled->shares()[0].runs, 32);
}

TEST_F(Batching, NoCallerIsLeftWaitingWhateverTheirNumber) {
  for (const char* spec : {"cpu", "multi:cpu,cpu"}) {
    compile(open_devices(spec, 1).devices, {.max_batch = 4, .batching = {.wait_ms = 0.05}, .workers = 2});
    for (const int threads : {1, 3, 7, 13}) call_from_threads(threads, 50);
    uint64_t total = 0;
    for (const Share& share : compiled->shares()) total += share.requests;
    EXPECT_EQ(total, 24 * 50) << spec;
  }
}

TEST_F(Batching, ARequestGetsItsOwnAnswerFromAModelThatMixesItsItems) {
  Network network = two_convolutions();
  network.layers.back() = {"mean", "ReduceMean", 17, {"d"}, {"y"}, {{"axes", std::vector<int64_t>{0}}}};
  model = std::make_shared<Model>("test", network);
  compile(open_devices("cpu", 1).devices, {.max_batch = 4, .batching = {.wait_ms = 1e6}});
  call_from_threads(4, 2);
  EXPECT_EQ(compiled->shares()[0].runs, 2);
}

TEST_F(OneDevice, ManySubmissionsShareAFewThreads) {
  compile(open_devices("cpu", 1).devices, {.workers = 2});
  std::set<std::thread::id> threads;
  std::vector<std::unique_ptr<Request>> requests(100);
  for (std::unique_ptr<Request>& each : requests) each = request(1);
  for (const auto& each : requests) {
    each->submit([&](const std::exception_ptr&) { threads.insert(std::this_thread::get_id()); });
  }
  for (const auto& each : requests) each->wait();
  EXPECT_LE(threads.size(), 3);
  EXPECT_FALSE(threads.contains(std::this_thread::get_id()));
}

TEST_F(OneDevice, TheCacheKeepsTheLastPlansWithTheirMemory) {
  const auto device = std::make_shared<ScriptedDevice>("a", 0);
  PlanCache cache;
  const auto plan_for = [&](int side) {
    return cache.find({{device}, {std::to_string(side)}},
                      [&] { return std::make_shared<Plan>(model, DeviceGroup{{device}}, with_side(side)); });
  };
  const std::weak_ptr<Plan> first = plan_for(1), second = plan_for(2);
  for (int side = 3; side < 2 + PlanCache::kMostPlans; ++side) {
    EXPECT_EQ(plan_for(1), first.lock());
    plan_for(side);
  }
  EXPECT_TRUE(second.expired());

  std::make_unique<Request>(plan_for(1)).reset();
  const size_t before = device->allocated_bytes;
  const Request again(plan_for(1));
  EXPECT_EQ(device->allocated_bytes, before);
}

TEST(PlanCaches, AreBoundedInBytesButKeepTwoPlans) {
  const DeviceGroup cpu = open_devices("cpu", 1);
  PlanCache cache(size_t{5} << 20);
  std::vector<std::weak_ptr<Plan>> plans;
  const auto count_alive_after = [&](int64_t port_bytes, int count) {
    for (int i = 0; i < count; ++i) {
      // With fixed shapes, each plan has memory of its own.
      const TensorType type{DType::f32, {1, port_bytes / 4 + i}};
      const auto model =
          std::make_shared<Model>("relu", Network{{{"x", type}}, {{"y", type}}, {}, {{"y", "Relu", 17, {"x"}, {"y"}}}});
      const auto plan = cache.find({cpu.devices, {to_string(type)}},
                                   [&] { return std::make_shared<Plan>(model, cpu, PlanOptions()); });
      const Request request(plan);
      plans.push_back(plan);
    }
    return std::ranges::count(plans, false, &std::weak_ptr<Plan>::expired);
  };
  EXPECT_EQ(count_alive_after(1 << 10, 20), 20);
  EXPECT_EQ(count_alive_after(1 << 20, 10), 4);  // Each has an input and an output.
  EXPECT_EQ(count_alive_after(8 << 20, 3), 2);
}

TEST(PlanCaches, PlansForOpenShapesTakeTurnsInOneBlockOfMemory) {
  const TensorType any{DType::f32, {1, kUnknownDim}};
  const auto model = std::make_shared<Model>(
      "squares", Network{{{"x", any}},
                         {{"y", any}},
                         {},
                         {{"sum", "ReduceMax", 17, {"x"}, {"top"}}, {"y", "Add", 17, {"x", "top"}, {"y"}}}});
  for (const std::shared_ptr<Device>& device : usable_devices()) {
    PlanCache cache;
    for (const int64_t length : {100'000, 300'000, 100'000, 200'000, 900'000, 300'000, 100'000}) {
      const auto plan = cache.find({{device}, {std::to_string(length)}}, [&] {
        return std::make_shared<Plan>(model, DeviceGroup{{device}}, PlanOptions{.shapes = {{"x", {1, length}}}});
      });
      Request request(plan);
      for (const Memory memory : {Memory::device, Memory::host}) {
        const SharedTensor x = allocate_tensor(plan->inputs()[0].type, memory, device);
        const auto value = static_cast<float>(length + static_cast<int>(memory));
        x->write(Tensor::from_floats({length}, std::vector(length, value)).bytes());
        request.bind_input(0, x);
        request.run();
        EXPECT_EQ(Tensor::from_bytes(x->type, request.output(0)->on_host()).to_floats(),
                  std::vector(length, 2 * value));
      }
      CountedBuffers counted;
      EXPECT_LT(plan->held_bytes(counted), device->info().id == "cpu" ? 1 << 16 : 2 << 20);
    }
  }
}

TEST(Segmented, OutputsFollowTheDataOnOneDeviceOrSeveral) {
  const Network network{.inputs = {{"x", {DType::f32, {4}}}},
                        .outputs = {{"y", {DType::i64, {1, kUnknownDim}}}},
                        .layers = {{"find", "NonZero", 17, {"x"}, {"y"}}}};
  for (const char* spec : {"cpu", "multi:cpu,cpu"}) {
    Request inference(
        std::make_shared<Plan>(std::make_shared<Model>("test", network), open_devices(spec, 1), PlanOptions()));
    const auto places_in = [&](const std::vector<float>& values) {
      Tensor input = Tensor::from_floats({4}, values);
      inference.bind_input(0, borrow_tensor(input.type(), Memory::host, nullptr, input.bytes().data()));
      inference.run();
      return contents_of(*inference.output(0)).to_ints();
    };
    EXPECT_THAT(places_in({0, 1, 0, 1}), ElementsAre(1, 3));
    EXPECT_THAT(places_in({0, 0, 0, 0}), ElementsAre());
    EXPECT_THAT(places_in({2, 0, 0, 0}), ElementsAre(0));
    EXPECT_THAT(error_of([&] { inference.bind_output(0, inference.output(0)); }), HasSubstr("depend on the data"));
  }
}

}  // namespace
}  // namespace anyfer::testing
