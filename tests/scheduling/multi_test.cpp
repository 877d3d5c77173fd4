#include <algorithm>

#include "scheduling/serving.hpp"
#include "support/devices.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(DeviceGroups, SpecsNameTwoOrMoreDevices) {
  for (const char* spec : {"cpu", "auto", "MULTI:cuda:1,CPU", "multi:gpu,cpu,cuda", "Hetero:cuda,cpu"}) {
    EXPECT_TRUE(is_group_spec(spec)) << spec;
  }
  for (const char* spec : {"multi", "multi:", "multi:cpu", "multi:cpu,", "multi:cpu,,cpu", "multi:auto,cpu",
                           "hetero:tpu,cpu", "multi:hetero:cuda,cpu", "cuda,cpu"}) {
    EXPECT_FALSE(is_group_spec(spec)) << spec;
    EXPECT_THAT(error_of([&] { open_devices(spec); }), HasSubstr("is not a device")) << spec;
  }
  EXPECT_EQ(open_devices("MULTI:cpu,cpu", 1).id(), "multi:cpu,cpu");
  EXPECT_EQ(open_devices("hetero:cpu,cpu", 1).id(), "hetero:cpu,cpu");
  EXPECT_THAT(error_of([] { open_devices("multi:cpu,cuda:999"); }), HasSubstr("cuda:999 is not usable"));
}

class Multi : public Serving {
 protected:
  void script(int a_ms, int b_ms, const ServingOptions& serving = {}) {
    a->run_ms = a_ms;
    b->run_ms = b_ms;
    compile({a, b}, serving);
  }

  /// Makes `total` requests, each from the callback of an earlier one, and expects the callbacks in that order.
  /// Returns the requests per second.
  double stream(int in_flight, int total) {
    std::vector<std::unique_ptr<Inference>> requests(in_flight);
    for (int seed = 0; seed < in_flight; ++seed) requests[seed] = request(seed);
    std::mutex submitting;
    int submitted = 0, delivered = 0;
    const std::function<void(Inference&)> submit = [&](Inference& inference) {
      const std::scoped_lock lock(submitting);
      if (submitted == total) return;
      inference.submit([&, number = submitted++](const std::exception_ptr& error) {
        EXPECT_FALSE(error);
        EXPECT_EQ(delivered++, number);
        submit(inference);
      });
    };
    const Stopwatch stopwatch;
    for (const auto& inference : requests) submit(*inference);
    for (const auto& inference : requests) inference->wait();
    const double per_second = 1000 * total / stopwatch.elapsed();
    EXPECT_EQ(delivered, total);
    for (int seed = 0; seed < in_flight; ++seed) EXPECT_TRUE(answers(*requests[seed], seed));
    return per_second;
  }

  /// Of a device by itself, measured as stream() does.
  double rate_alone(int ms) {
    compile({std::make_shared<ScriptedDevice>("alone", ms)});
    return stream(1, 10);
  }

  std::shared_ptr<ScriptedDevice> a = std::make_shared<ScriptedDevice>("a", 0);
  std::shared_ptr<ScriptedDevice> b = std::make_shared<ScriptedDevice>("b", 0);
};

/// These measure real time, on a machine that may be busy with other things for a while.
bool holds_in_some_try(const std::function<bool()>& condition) {
  return std::ranges::any_of(std::array<int, 8>(), [&](int) { return condition(); });
}

TEST_F(Multi, SimilarDevicesReachNinetyPercentOfTheirSum) {
  EXPECT_TRUE(holds_in_some_try([&] {
    const double sum = rate_alone(20) + rate_alone(25);
    script(25, 20);
    return stream(compiled->best_request_count(), 72) > 0.9 * sum;
  }));
}

TEST_F(Multi, ASlowDeviceCostsAtMostThreePercent) {
  for (const int in_flight : {1, 4}) {
    EXPECT_TRUE(holds_in_some_try([&] {
      const double best = rate_alone(20);
      script(200, 20);
      return stream(in_flight, 20) > 0.97 * best && compiled->shares()[0].requests == 0;
    }));
  }
}

TEST_F(Multi, EveryRealDeviceGetsAShareOfALongRun) {
  const std::vector<std::shared_ptr<Device>>& devices = usable_devices();
  if (devices.size() < 2) GTEST_SKIP() << "only one device is usable";
  compile(devices);
  const auto has_idler = [&] { return std::ranges::count(compiled->shares(), 0, &Share::requests) > 0; };
  for (const Stopwatch stopwatch; has_idler() && stopwatch.elapsed() < 30'000;) {
    stream(compiled->best_request_count(), 1000);
  }
  EXPECT_FALSE(has_idler());
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Multi, ALostDevicesRequestsGoToTheOther) {
  script(2, 2);
  a->runs_left = 3;
  stream(6, 60);
  EXPECT_THAT(notices, ElementsAre("a is lost, and its requests go to the other devices: a fell off the bus"));
  const std::vector<Share> shares = compiled->shares();
  EXPECT_EQ(shares[0].requests, 3);
  EXPECT_EQ(shares[0].problem, "a fell off the bus");
  EXPECT_EQ(shares[1].requests, 57);
  EXPECT_EQ(shares[1].problem, "");

  b->runs_left = 0;
  EXPECT_EQ(error_of([&] { request(1)->run(); }), "b fell off the bus");
}

TEST_F(Multi, ARequestThatFailsEverywhereLosesNoDevice) {
  script(1, 20);
  a->runs_left = b->runs_left = 0;
  EXPECT_EQ(error_of([&] { request(1)->run(); }), "a fell off the bus");
  a->runs_left = b->runs_left = 1000;
  stream(2, 4);
  EXPECT_THAT(notices, IsEmpty());
  EXPECT_GT(compiled->shares()[0].requests, 0);
}

TEST_F(Multi, BatchesAreSharedAndSurviveALoss) {
  script(5, 5, {.gathering = {.size = 3}});
  b->runs_left = 2;
  stream(12, 90);
  const std::vector<Share> shares = compiled->shares();
  EXPECT_EQ(shares[1].runs, 2);
  EXPECT_EQ(shares[0].requests + shares[1].requests, 90);
  EXPECT_EQ(notices.size(), 1);
}

TEST_F(Multi, ATensorOnOneDeviceReachesTheOther) {
  script(50, 0);
  const std::unique_ptr<Inference> inference = request(1, Memory::device);
  inference->run();
  EXPECT_EQ(inference->device(), 1);
  EXPECT_TRUE(answers(*inference, 1));
}

}  // namespace
}  // namespace anyfer::testing
