#include <future>
#include <numeric>
#include <thread>

#include "api/networks.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

const Type kRow{ANYFER_F32, {1, 3}};

TEST(Requests, RunInEveryKindOfMemoryOnEveryDevice) {
  for (const DeviceInfo& info : survey_devices()) {
    if (!info.problem.empty()) continue;
    const Device device(info.id);
    const Plan plan(doubler(), device);
    EXPECT_THAT(plan.placement(), ElementsAre(FieldsAre("double", info.id, ::testing::_)));
    Request request(plan);
    float value = 0;
    for (const anyfer_memory from : {ANYFER_HOST, ANYFER_PINNED, ANYFER_DEVICE}) {
      for (const anyfer_memory to : {ANYFER_HOST, ANYFER_PINNED, ANYFER_DEVICE}) {
        const Tensor y = Tensor::allocate(device, to, kRow);
        request.bind_input("x", Tensor::allocate(device, from, kRow).write<float>({++value, 0, -1}));
        request.bind_output("y", y);
        request.submit();
        request.wait();
        EXPECT_THAT(y.read<float>(), ElementsAre(2 * value, 0, -2));
      }
    }
    EXPECT_EQ(request.device(), info.id);
    EXPECT_THAT(plan.shares(), ElementsAre(FieldsAre(info.id, 9, false)));
  }
}

TEST(Requests, LargeHostTensorsMayMoveAndHaveAnyAlignment) {
  constexpr int64_t kRows = 50'000, kCount = 3 * kRows;
  const Type type{ANYFER_F32, {kRows, 3}};
  Request request(Plan(doubler(), cpu(), {"batch=" + std::to_string(kRows)}));
  Floats x(kCount + 4), y(kCount + 5);
  for (const int offset : {0, 4, 1, 0, 0}) {  // In floats. The CPU works in place at the multiples of 4.
    std::iota(x.begin(), x.end(), x[0] + 1);
    std::ranges::fill(y, -1);
    Floats expected = y;
    for (int64_t i = offset; i < offset + kCount; ++i) expected[i] = 2 * x[i];
    request.bind_input("x", Tensor::wrap(type, &x[offset], kCount * sizeof(float)));
    request.bind_output("y", Tensor::wrap(type, &y[offset], kCount * sizeof(float)));
    request.run();
    EXPECT_TRUE(y == expected) << offset;
  }
}

TEST(Requests, TypeShapeSizeAndDeviceAreCheckedAtBinding) {
  Request request(Plan(doubler(), cpu()));
  const auto refusal = [](const std::string& cause) { return fails(ANYFER_INVALID_CALL, cause); };
  EXPECT_THAT([&] { request.run(); }, refusal("the input \"x\" is not bound"));
  EXPECT_THAT([&] { request.output("y"); }, refusal("before the first run"));
  const Tensor halves = Tensor::allocate({ANYFER_F16, {1, 3}}), flat = Tensor::allocate({ANYFER_F32, {3}});
  EXPECT_THAT([&] { request.bind_input("x", halves); }, refusal("\"x\" is f32[1, 3], but the tensor is f16[1, 3]"));
  EXPECT_THAT([&] { request.bind_output("y", flat); }, refusal("\"y\" is f32[1, 3], but the tensor is f32[3]"));
  EXPECT_THAT([&] { request.bind_input("y", flat); }, refusal("there is no input \"y\"; the inputs are \"x\""));
  EXPECT_THAT([&] { request.bind_input("x", Tensor::allocate(cpu(), ANYFER_DEVICE, kRow)); },
              refusal("not the opened device"));

  Floats memory(5);
  EXPECT_THAT([&] { Tensor::wrap(kRow, memory.data(), 11); }, refusal("takes 12 bytes, but has 11"));
  EXPECT_THAT([&] { Tensor::wrap(cpu(), ANYFER_DEVICE, kRow, memory.data(), 12); }, refusal("only a CUDA device"));
  EXPECT_THAT([&] { flat.write(memory); }, refusal("takes 12 bytes, not 20"));
  EXPECT_THAT([&] { Tensor::allocate({ANYFER_F32, {-1}}); }, refusal("unknown or negative dimension"));
  request.bind_input("x", Tensor::wrap(kRow, memory.data(), 12));
  request.bind_output("y", Tensor::wrap(kRow, &memory[2], 12));
  EXPECT_THAT([&] { request.run(); }, refusal("\"y\" shares memory"));
  EXPECT_THAT([&] { request.enqueue(nullptr); }, fails(ANYFER_FAILED, "only a CUDA device"));
}

TEST(Requests, CudaMemoryOfAnotherOwnerIsCheckedAndRunsOnItsStream) {
  std::optional<Device> gpu;
  try {
    gpu.emplace("cuda");
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Tensor owner = Tensor::allocate(*gpu, ANYFER_DEVICE, {ANYFER_F32, {32}}).write(Floats(32, 1.5));
  const auto at = [&](size_t offset, const Type& type) {
    return Tensor::wrap(*gpu, ANYFER_DEVICE, type, static_cast<char*>(owner.data()) + offset, SIZE_MAX);
  };
  Floats on_host(3);
  EXPECT_THAT([&] { Tensor::wrap(*gpu, ANYFER_DEVICE, kRow, on_host.data(), 12); },
              fails(ANYFER_INVALID_CALL, "not in the memory of"));
  EXPECT_THAT([&] { at(4, kRow); }, fails(ANYFER_INVALID_CALL, "aligned"));
  EXPECT_THAT([&] { at(64, {ANYFER_F32, {1 << 28}}); }, fails(ANYFER_INVALID_CALL, "the allocation ends"));

  Request request(Plan(doubler(), *gpu));
  for (int round = 0; round < 4; ++round) {
    request.bind_input("x", at(round % 2 * 64, kRow));
    request.bind_output("y", at(64 - round % 2 * 64, kRow));
    request.enqueue(nullptr);
  }
  request.wait();
  EXPECT_THAT(at(0, kRow).read<float>(), ElementsAre(24, 24, 24));

  // These cannot be queued, and so wait for what is.
  for (const Options& options : {Options(), Options{"auto_batch=2"}}) {
    Request reader(Plan(doubler(), *gpu, options));
    reader.bind_input("x", at(0, kRow));
    request.enqueue(nullptr);
    reader.enqueue(nullptr);
    EXPECT_THAT(reader.output("y").read<float>(), ElementsAre(48, 48, 48));
  }
}

TEST(Requests, ManyThreadsShareAPlan) {
  for (const auto& [spec, options] : {std::pair("cpu", Options()), std::pair("cpu", Options{"auto_batch=4"}),
                                      std::pair("multi:cpu,cpu", Options()), std::pair("hetero:cpu,cpu", Options())}) {
    const Plan plan(doubler(), Device(spec), options);
    std::vector<std::jthread> threads(8);
    for (int thread = 0; thread < 8; ++thread) {
      threads[thread] = std::jthread([&plan, own = static_cast<float>(thread)] {
        for (int call = 0; call < 20; ++call) {
          EXPECT_THAT(run(plan, floats({1, 3}, {own, 1, 2})).read<float>(), ElementsAre(2 * own, 2, 4));
        }
      });
    }
    threads.clear();
    uint64_t total = 0;
    for (const Share& share : plan.shares()) total += share.requests;
    EXPECT_EQ(total, 160) << spec;
  }
}

TEST(Requests, ACallbackMayHoldTheLastHandle) {
  std::promise<Floats> result;
  std::promise<void> let_go;
  {
    Request request(Plan(doubler(), cpu()));
    request.bind_input("x", floats({1, 3}, {1, 2, 3}));
    request.submit([&, request](const std::optional<Error>&) {
      let_go.get_future().wait();
      result.set_value(request.output("y").read<float>());
    });
  }
  let_go.set_value();
  EXPECT_THAT(result.get_future().get(), ElementsAre(2, 4, 6));
}

TEST(Requests, AShapeMayDependOnTheDataAndAFailureIsCalledBack) {
  Builder builder(17);
  builder.input("x", {ANYFER_I64, {2}}).constant("values", floats({6}, {1, 2, 3, 4, 5, 6}));
  builder.layer("fold", "Reshape", {"values", "x"}, {"y"}).output("y", {ANYFER_F32, {-1, -1}});
  const Plan plan(builder.build(), cpu());
  EXPECT_THAT(plan.outputs()[0].type.shape, ElementsAre(-1, -1));
  const Tensor shape = Tensor::allocate({ANYFER_I64, {2}});
  EXPECT_THAT(run(plan, shape.write<int64_t>({3, 2})).type().shape, ElementsAre(3, 2));

  Request request(plan);
  request.bind_input("x", shape.write<int64_t>({4, 4}));
  std::string message;
  request.submit([&](const std::optional<Error>& error) { message = error ? error->what() : "none"; });
  EXPECT_THAT([&] { request.wait(); }, fails(ANYFER_FAILED, "node \"fold\""));
  EXPECT_THAT(message, HasSubstr("node \"fold\""));
}

}  // namespace
}  // namespace anyfer::testing
