// What tests/kernels cannot see from above the back-end interface, or on a pool of one size.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <random>
#include <thread>

#include "backends/cpu/bf16/routines.hpp"
#include "backends/cpu/cpu_device.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/cpu/scratch_pool.hpp"
#include "backends/weight_store.hpp"
#include "support/allocations/counter.hpp"
#include "support/tensors.hpp"

namespace anyfer::cpu {
namespace {

using testing::random_tensor;

constexpr Window kThree{3, 1, 1, 1, 1};

/// Memory that ends where the process may neither read nor write.
class FencedBuffer {
 public:
  explicit FencedBuffer(size_t bytes) : address_{&buffer_, kFence - bytes} { protect(PROT_NONE); }
  ~FencedBuffer() { protect(PROT_READ | PROT_WRITE); }

  Address address() const { return address_; }

 private:
  static constexpr size_t kFence = 2 << 20;

  void protect(int access) { EXPECT_EQ(mprotect(buffer_.data() + kFence, kFence, access), 0); }

  HostBuffer buffer_{{static_cast<std::byte*>(std::aligned_alloc(kFence, 2 * kFence)), std::free}, 2 * kFence};
  Address address_;
};

Operand image(const Shape& shape) { return {DType::f32, View::dense(shape, {0, 2, 3, 1})}; }
Operand rows(const Shape& shape, DType dtype = DType::f32) { return {dtype, View::row_major(shape)}; }
TensorType type_of(const Operand& operand) { return {operand.dtype, operand.shape()}; }

Conv conv(int64_t inputs, int64_t outputs, Window window, int64_t groups = 1, Residual residual = Residual::none) {
  const Tensor weights = random_tensor({DType::f32, {outputs, inputs / groups, window.size, window.size}}, 1, 0.1F);
  return {weights, random_tensor({DType::f32, {outputs}}, 2), window, window, groups, {}, residual};
}

Conv row_conv(int64_t inputs, int64_t outputs, Window window) {
  const Tensor weights = random_tensor({DType::f32, {outputs, inputs, 1, window.size}}, 1, 0.1F);
  return {weights, random_tensor({DType::f32, {outputs}}, 2), {}, window};
}

/// u8(min(max(round(x / scale) + zero, 0), highest)), of those three inputs.
Step dynamic_quantisation(const Shape& shape, float highest = 255) {
  using enum ScalarOp;
  const auto of = [](ScalarOp op, uint8_t a, uint8_t b = 0) { return Instruction{op, DType::f32, DType::f32, {a, b}}; };
  const Pointwise op{{of(div, 0, 1),
                      of(round, 3),
                      of(add, 4, 2),
                      {.op = literal, .literal = 0},
                      of(max, 5, 6),
                      {.op = literal, .literal = highest},
                      of(min, 7, 8),
                      {cast, DType::f32, DType::u8, {9}}}};
  const Operand single{DType::f32, View::row_major({}).broadcast_to(shape)};
  return {op, {rows(shape), single, single}, rows(shape, DType::u8)};
}

/// A step for each family, whose last vector is ragged.
std::vector<Step> ragged_steps() {
  const Operand picture = image({2, 21, 9, 14}), wider = image({2, 70, 9, 14}), planes = rows({2, 21, 9, 14});
  const Operand interleaved{DType::f32, View::dense(picture.shape(), {2, 0, 3, 1})};  // Its rows are not adjacent.
  const Tensor per_channel = random_tensor({DType::f32, {21}}, 3);
  const Pointwise copy{{{ScalarOp::cast}}}, sum{{{ScalarOp::add, DType::f32, DType::f32, {0, 1}}}};
  return {{conv(21, 70, kThree, 1, Residual::after_activation), {picture, wider}, wider},
          {conv(70, 21, kThree, 1, Residual::before_activation), {wider, interleaved}, picture},
          {row_conv(21, 70, {5, 1, 2, 4, 4}), {picture}, wider},
          {conv(70, 21, {}), {wider}, interleaved},
          {conv(3, 21, kThree), {image({2, 3, 9, 1})}, image({2, 21, 9, 1})},
          {conv(21, 70, kThree), {image({3, 21, 1, 1})}, image({3, 70, 1, 1})},
          {conv(3, 21, kThree), {rows({2, 3, 9, 14})}, picture},
          {conv(21, 21, kThree, 21), {picture}, picture},
          {Pool{Pool::Kind::mean, kThree, kThree}, {picture}, picture},
          {MatMul{}, {rows({2, 200, 9}), rows({2, 9, 70})}, rows({2, 200, 70})},
          {copy, {picture}, planes},
          {sum, {picture, planes}, picture},
          dynamic_quantisation({2, 21, 9, 14}),
          {Softmax{1}, {picture}, planes},
          {Normalise{1, 1e-5F, per_channel, per_channel}, {planes}, planes},
          {Expectation{1, per_channel}, {picture}, rows({2, 1, 9, 14})},
          {Reduce{Reduce::Kind::argmax, 2}, {picture}, rows({2, 21, 1, 14}, DType::i64)},
          {Gather{1}, {picture, rows({2, 70, 9, 14}, DType::i64)}, wider}};
}

Tensor rounded_to_bf16(const Tensor& floats) {
  Tensor rounded = Tensor::from_bytes(floats.type(), floats.bytes());
  for (uint32_t& bits : rounded.values<uint32_t>()) bits = uint32_t{round_to_bf16(std::bit_cast<float>(bits))} << 16;
  return rounded;
}

/// A kernel recorded on fenced operands of its own, which have no gaps.
class Trial {
 public:
  Trial(Device& device, const Step& step, const Kernel& kernel, unsigned seed)
      : step_(step), stream_(device.create_stream()), output_(type_of(step.output).bytes()) {
    Bindings bindings{.output = output_.address()};
    std::vector<Tensor> values;
    for (const Operand& input : step.inputs) {
      const Tensor stored = random_tensor(type_of(input), seed++);
      bindings.inputs.push_back(inputs_.emplace_back(std::make_unique<FencedBuffer>(stored.bytes().size()))->address());
      stream_->upload(bindings.inputs.back(), stored.bytes());
      values.push_back(read_view(stored, input.view));
    }
    Primitive op = step.op;
    if (kernel.multiplies_in_bf16()) {
      values[0] = rounded_to_bf16(values[0]);
      std::get<Conv>(op).weights = rounded_to_bf16(step.as<Conv>()->weights);
    }
    expected_ = run_reference(op, values, type_of(step.output));
    const std::unique_ptr<Encoder> encoder = device.create_encoder();
    encoder->begin_step({});
    kernel.record(*encoder, bindings);
    recording_ = encoder->finish();
  }

  void launch() { recording_->launch(*stream_); }

  ::testing::AssertionResult matches_reference() {
    Tensor stored(expected_.type());
    stream_->download(stored.bytes(), output_.address());
    return testing::tensors_near(read_view(stored, step_.output.view), expected_, 2e-5);
  }

 private:
  const Step& step_;
  std::unique_ptr<Stream> stream_;
  std::vector<std::unique_ptr<FencedBuffer>> inputs_;
  FencedBuffer output_;
  Tensor expected_;
  std::unique_ptr<Recording> recording_;
};

std::string cheapest(Device& device, const Step& step) {
  return std::ranges::min(device.candidates(step), {}, &Candidate::estimated_us).name;
}

TEST(Bf16, RoundsToTheNearestWithTiesToEven) {
  EXPECT_EQ(round_to_bf16(1 + 0x1p-8F), 0x3F80);
  EXPECT_EQ(round_to_bf16(1 + 0x3p-8F), 0x3F82);
  EXPECT_EQ(round_to_bf16(-1 - 0x1.1p-8F), 0xBF81);
  EXPECT_EQ(round_to_bf16(std::bit_cast<float>(0x7FFFFFFF)), 0x7FC0);
}

TEST(CpuDevice, DescribesItself) {
  const DeviceInfo info = open_device(3)->info();
  EXPECT_EQ(info.id, "cpu");
  EXPECT_EQ(info.name, processor_name());
  using ::testing::Pair;
  EXPECT_THAT(info.properties, ::testing::ElementsAre(Pair("threads", "3"), Pair("simd", ::testing::Ne(""))));
  EXPECT_EQ(open_device(0)->info().properties[0].second, std::to_string(usable_threads()));
}

TEST(CpuDevice, RefusesWhatNoMachineHas) {
  EXPECT_EQ(testing::error_of([] { open_device(100'000); }), "cannot run on 100000 threads: the limit is 8192");
  EXPECT_THAT(testing::error_of([] { open_device(1)->allocate(size_t{1} << 60); }),
              ::testing::StartsWith("out of memory"));
}

TEST(CpuDevice, KernelsStayInsideTheirOperandsAndAllocateNothing) {
  for (const int threads : {1, 13}) {
    const std::shared_ptr<Device> device = open_device(threads);
    WeightStore weights(device);
    for (const Step& step : ragged_steps()) {
      const std::vector<Candidate> candidates = device->candidates(step);
      ASSERT_FALSE(candidates.empty()) << name_of(step.op);
      for (const Candidate& candidate : candidates) {
        const std::unique_ptr<Kernel> kernel = candidate.prepare(weights);
        Trial trial(*device, step, *kernel, 4);
        const int64_t before = testing::allocations();
        trial.launch();
        EXPECT_EQ(testing::allocations(), before) << candidate.name;
        EXPECT_TRUE(trial.matches_reference()) << candidate.name << " on " << threads << " threads";
      }
    }
  }
}

Step random_conv_step(std::mt19937& random) {
  const auto one_of = [&](const std::vector<int64_t>& values) { return values[random() % values.size()]; };
  const auto window = [&] {
    return Window{one_of({1, 1, 2, 3, 3}), one_of({1, 1, 2, 3}), one_of({1, 1, 2}), one_of({0, 1, 3}),
                  one_of({0, 1, 2})};
  };
  const int64_t inputs = one_of({1, 3, 4, 16, 21, 32, 48, 64}), outputs = one_of({5, 16, 33, 80});
  const Window y = window(), x = window();
  const Shape shape{one_of({1, 2}), inputs, y.extent() + one_of({0, 4, 17}), x.extent() + one_of({0, 5, 30})};
  const Operand output = image({shape[0], outputs, y.output_length(shape[2]), x.output_length(shape[3])});
  Conv op{random_tensor({DType::f32, {outputs, inputs, y.size, x.size}}, 1, 0.1F),
          random_tensor({DType::f32, {outputs}}, 2), y, x};
  op.residual = Residual::after_activation;
  return {op, {inputs <= 4 && random() % 2 == 0 ? rows(shape) : image(shape), output}, output, Precision::bf16};
}

TEST(CpuDevice, Bf16ConvolutionRoundsItsOperandsAndNothingElse) {
  std::mt19937 random(1);
  for (const int threads : {1, 5}) {
    const std::shared_ptr<Device> device = open_device(threads);
    WeightStore weights(device);
    for (int round = 0; round < 60; ++round) {
      Step step = random_conv_step(random);
      std::vector<Candidate> candidates = device->candidates(step);
      std::erase_if(candidates, [](const Candidate& candidate) { return !candidate.name.starts_with("bf16"); });
      ASSERT_FALSE(candidates.empty());
      for (const Candidate& candidate : candidates) {
        const std::unique_ptr<Kernel> kernel = candidate.prepare(weights);
        Trial trial(*device, step, *kernel, 4);
        trial.launch();
        EXPECT_TRUE(trial.matches_reference()) << candidate.name << " in round " << round << " on " << threads;
      }
      step.precision = Precision::f32;
      EXPECT_THAT(cheapest(*device, step), ::testing::Not(::testing::HasSubstr("bf16")));
    }
  }
}

TEST(CpuDevice, RequestsOnSeveralThreadsShareAKernel) {
  const Step step = ragged_steps()[0];
  for (const int threads : {1, 3}) {
    const std::shared_ptr<Device> device = open_device(threads);
    WeightStore weights(device);
    for (const Candidate& candidate : device->candidates(step)) {
      const std::unique_ptr<Kernel> kernel = candidate.prepare(weights);
      std::vector<std::jthread> requests;
      for (const unsigned seed : {10, 20, 30}) {
        requests.emplace_back([&, seed] {
          Trial trial(*device, step, *kernel, seed);
          for (int run = 0; run < 20; ++run) {
            trial.launch();
            ASSERT_TRUE(trial.matches_reference()) << candidate.name;
          }
        });
      }
    }
  }
}

TEST(ScratchPool, LendsOneBlockToRunsInTurnAndAnotherToARunMeanwhile) {
  ScratchPool pool;
  ScratchPool::Block first = pool.take(4096);
  const std::shared_ptr<std::byte> memory = first.memory;
  EXPECT_NE(pool.take(64).memory, memory);
  pool.give_back(std::move(first));
  ScratchPool::Block again = pool.take(64);
  EXPECT_EQ(again.memory, memory);
  pool.give_back(std::move(again));
  EXPECT_GE(pool.take(8192).bytes, 8192);
}

TEST(CpuDevice, ChoosesWinogradWhereItPays) {
  const std::shared_ptr<Device> device = open_device(2);
  const std::string simd = device->info().properties[1].second;
  const Operand large = image({1, 64, 80, 80}), tiny = image({1, 64, 1, 1});
  EXPECT_EQ(cheapest(*device, {conv(64, 64, kThree), {large}, large}), "winograd " + simd);
  EXPECT_EQ(cheapest(*device, {conv(64, 64, kThree), {tiny}, tiny}), "direct " + simd);
  const Operand deep = image({1, 256, 14, 14});
  EXPECT_EQ(cheapest(*device, {conv(256, 256, kThree), {deep}, deep}), "compact_winograd " + simd);
}

TEST(CpuDevice, QuantisesByInputsInOnePassOnlyIfTheProgramIsJustThat) {
  const std::shared_ptr<Device> device = open_device(2);
  EXPECT_THAT(cheapest(*device, dynamic_quantisation({66, 384})), ::testing::StartsWith("dynamic_quantise"));
  EXPECT_THAT(cheapest(*device, dynamic_quantisation({66, 384}, 254)), ::testing::StartsWith("float_program"));
}

TEST(CpuDevice, ChoosesWinogradAlongRowsOnlyWhereTheyAreLong) {
  const std::shared_ptr<Device> device = open_device(2);
  const std::string simd = device->info().properties[1].second;
  const Conv filter = row_conv(128, 128, {7, 1, 3, 9, 9});
  const Operand sound = image({1, 128, 1, 8000}), words = image({1, 128, 1, 100});
  EXPECT_EQ(cheapest(*device, {filter, {sound}, sound}), "row_winograd " + simd);
  EXPECT_EQ(cheapest(*device, {filter, {words}, words}), "direct " + simd);
}

}  // namespace
}  // namespace anyfer::cpu
