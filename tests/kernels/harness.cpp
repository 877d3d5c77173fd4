#include "harness.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.hpp"
#include "runtime/execution.hpp"
#include "support/devices.hpp"

namespace anyfer::testing {
namespace {

constexpr std::byte kPoison{0xFF};  // NaN as f32 and as f16.
constexpr size_t kGuardBytes = 256;

double tolerance_of(Precision precision, DType dtype) {
  if (precision == Precision::f16) return 6e-3;
  if (precision == Precision::bf16) return 8 * 6e-3;  // It has three bits fewer.
  return dtype == DType::f16 ? 1e-3 : 5e-5;
}

/// A tensor's place on the device, between guards.
class GuardedBuffer {
 public:
  GuardedBuffer(Device& device, const TensorType& type)
      : type_(type), stream_(device.create_stream()), buffer_(device.allocate(type.bytes() + 2 * kGuardBytes)) {
    stream_->upload({buffer_.get()}, std::vector(buffer_->size(), kPoison));
  }

  Address address() const { return {buffer_.get(), kGuardBytes}; }

  bool guards_are_intact() const {
    std::vector<std::byte> guards(2 * kGuardBytes);
    stream_->download(std::span(guards).first(kGuardBytes), {buffer_.get()});
    stream_->download(std::span(guards).last(kGuardBytes), {buffer_.get(), kGuardBytes + type_.bytes()});
    return std::ranges::count(guards, kPoison) == std::ssize(guards);
  }

 private:
  TensorType type_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Buffer> buffer_;
};

std::string describe(const ExecutionPlan& plan) {
  std::string kernels;
  for (size_t i = 0; i < plan.schedule().steps.size(); ++i) kernels += " | " + plan.kernel_name(i);
  return text("{} {}{}", plan.device().info().id, name_of(plan.precision()), kernels);
}

void expect_run_matches(const std::shared_ptr<const ExecutionPlan>& plan, const std::vector<Tensor>& inputs,
                        const std::vector<Tensor>& expected) {
  std::vector<GuardedBuffer> buffers;
  Execution request(plan);
  request.fill_arena(kPoison);
  for (size_t i = 0; i < inputs.size(); ++i) {
    request.bind_input(i, buffers.emplace_back(plan->device(), inputs[i].type()).address());
    request.set_input(i, inputs[i]);
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    request.bind_output(i, buffers.emplace_back(plan->device(), expected[i].type()).address());
  }
  request.submit();
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(tensors_near(request.output(i), expected[i], tolerance_of(plan->precision(), expected[i].dtype())));
  }
  EXPECT_TRUE(std::ranges::all_of(buffers, &GuardedBuffer::guards_are_intact));
  EXPECT_EQ(request.overflowed_steps(), std::vector<size_t>());
}

}  // namespace

std::vector<std::shared_ptr<Device>> KernelTest::devices() const { return usable_devices(); }

Value KernelTest::input(Shape shape, DType dtype, float scale) {
  return input(random_tensor({dtype, std::move(shape)}, seed_++, scale));
}

Value KernelTest::input(const Tensor& values) {
  inputs_.push_back(values);
  return add_input(graph_, text("input{}", inputs_.size()), values.type());
}

Value KernelTest::image(const Shape& shape, int64_t margin) {
  const Value pixels = pointwise(ScalarOp::neg, {input({shape[0], shape[2], shape[3], shape[1] + 2 * margin})});
  return slice(transpose(pixels, {0, 3, 1, 2}), 1, margin, shape[1]);
}

Tensor KernelTest::random(Shape shape, float scale) {
  return random_tensor({DType::f32, std::move(shape)}, seed_++, scale);
}

Conv KernelTest::random_conv(int64_t inputs, int64_t outputs, Window y, Window x, int64_t groups) {
  const int64_t group_inputs = inputs / groups;
  const float scale = 3 / std::sqrt(static_cast<float>(group_inputs * y.size * x.size));
  return {random({outputs, group_inputs, y.size, x.size}, scale), random({outputs}), y, x, groups};
}

void KernelTest::expect_matches_reference(const std::vector<Value>& outputs) {
  for (const Value& output : outputs) graph_.outputs.push_back({text("output{}", graph_.outputs.size()), output});
  const std::vector<Tensor> expected = run_reference(graph_, inputs_);
  for_each_plan([&](const auto& plan) { expect_run_matches(plan, inputs_, expected); }, Scope::all);
}

void KernelTest::expect_regions_match_reference(const std::vector<Value>& outputs) {
  for (const Value& output : outputs) graph_.outputs.push_back({text("output{}", graph_.outputs.size()), output});
  const std::vector<Tensor> expected = run_reference(graph_, inputs_);
  for_each_plan([&](const auto& plan) { expect_run_matches(plan, inputs_, expected); }, Scope::f16_regions);
}

void KernelTest::expect_overflow(const std::vector<Value>& outputs) {
  for (const Value& output : outputs) graph_.outputs.push_back({text("output{}", graph_.outputs.size()), output});
  const auto check = [&](const std::shared_ptr<const ExecutionPlan>& plan) {
    Execution execution(plan);
    for (size_t i = 0; i < inputs_.size(); ++i) execution.set_input(i, inputs_[i]);
    execution.submit();
    execution.wait();
    EXPECT_FALSE(execution.overflowed_steps().empty());
  };
  for_each_plan(check, Scope::f16);
}

void KernelTest::for_each_plan(const std::function<void(const std::shared_ptr<const ExecutionPlan>&)>& check,
                               Scope scope) {
  ASSERT_FALSE(devices().empty());
  for (const std::shared_ptr<Device>& device : devices()) {
    const auto weights = std::make_shared<WeightStore>(device);
    for (Precision precision : device->precisions()) {
      if (scope != Scope::all && precision != Precision::f16) continue;
      // Steps are tried alone, and then the regions of each length. In round r, each takes its kernel number r, until
      // the longest list is used up.
      std::set<size_t> lengths{0};
      for (const size_t length : lengths) {
        for (size_t round = 0, rounds = 1; round < rounds; ++round) {
          bool is_admitted = true;  // Not if a step has only kernels that the test leaves out.
          const auto choose = [&](const Step& step, const std::vector<Candidate>& candidates) -> size_t {
            lengths.insert(step.parts.size());
            if (step.parts.size() != length) return step.parts.empty() ? choose_cheapest(step, candidates) : 0;
            const size_t first = length == 0 ? 0 : 1;
            if (length > 0 || scope != Scope::f16_regions) rounds = std::max(rounds, candidates.size() - first);
            const size_t count = candidates.size() - first;
            size_t number = round % count;
            for (size_t tries = count; tries > 0 && !admits(candidates[first + number]); --tries)
              number = (number + 1) % count;
            is_admitted &= admits(candidates[first + number]);
            return first + number;
          };
          const auto plan = std::make_shared<const ExecutionPlan>(graph_, weights, precision, choose);
          SCOPED_TRACE(describe(*plan));
          if (is_admitted) check(plan);
        }
      }
    }
  }
  graph_ = {};
  inputs_.clear();
}

}  // namespace anyfer::testing
