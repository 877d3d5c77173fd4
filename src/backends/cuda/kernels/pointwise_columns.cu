// Elementwise programs on large f16 tensors, near the memory's speed; params/elementwise.hpp gives the terms.

#include <utility>

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/params/elementwise.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kElements = kColumnRuns * kVectorHalves;
using Column = float[kElements];

/// Loads the first kRuns runs of a column. Those that do not exist repeat the first.
template <int kRuns>
ANYFER_INLINE void load(float (&to)[kRuns * kVectorHalves], const ColumnOperand& from, const ColumnPlace& place) {
  int offsets[kRuns];
  offsets[0] = place.offset(from);
  for (int run = 1; run < kRuns; ++run) offsets[run] = offsets[0] + (run < place.runs ? run * from.spacing : 0);
  if (from.repeats) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const float value = load_float(from.data, from.dtype, offsets[run]);
      for (int i = 0; i < kVectorHalves; ++i) to[run * kVectorHalves + i] = value;
    }
  } else if (from.dtype == DType::f16) {
    Vector vectors[kRuns];
    for (int run = 0; run < kRuns; ++run)
      vectors[run] = Vector::load_if(true, static_cast<const __half*>(from.data) + offsets[run]);
#pragma unroll
    for (int i = 0; i < kRuns * kVectorHalves; ++i) to[i] = vectors[i / kVectorHalves][i % kVectorHalves];
  } else {
#pragma unroll
    for (int i = 0; i < kRuns * kVectorHalves; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(static_cast<const float*>(from.data) +
                                                           offsets[i / kVectorHalves] + i % kVectorHalves);
      to[i] = four.x, to[i + 1] = four.y, to[i + 2] = four.z, to[i + 3] = four.w;
    }
  }
}

/// As evaluate_float has it: NaN if either is.
template <bool kIsLarger>
ANYFER_INLINE float extreme_of(float x, float y) {
#if __CUDA_ARCH__ >= 800
  if (kIsLarger) asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  if (!kIsLarger) asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return evaluate_float(kIsLarger ? ScalarOp::max : ScalarOp::min, x, y);
#endif
}

/// An operand that is shorter than the column repeats.
template <int kCount>
ANYFER_INLINE void combine(const MachineStep& step, Column& accumulator, const float (&operand)[kCount]) {
  const auto each = [&](auto function) {
#pragma unroll
    for (int i = 0; i < kElements; ++i) accumulator[i] = function(accumulator[i], operand[i % kCount]);
  };
  using enum ScalarOp;
  if (step.op == mul) return each([](float x, float y) { return x * y; });
  if (step.op == add || (step.op == sub && !step.is_reversed)) {
    return each([sign = step.op == add ? 1.0F : -1.0F](float x, float y) { return fmaf(sign, y, x); });
  }
  if (step.op == cast) return each([](float, float y) { return y; });
  if (step.op == max) return each([](float x, float y) { return extreme_of<true>(x, y); });
  if (step.op == min) return each([](float x, float y) { return extreme_of<false>(x, y); });
  if (step.op == sub) return each([](float x, float y) { return y - x; });
  each([](float x, float y) { return __fdividef(x, y); });
}

ANYFER_INLINE void activate(ScalarOp op, Column& accumulator) {
  const auto with = [&](Activation::Kind kind) {
    with_quick_activation({kind}, [&](auto function) {
#pragma unroll
      for (float& x : accumulator) x = function(x);
    });
  };
  using enum Activation::Kind;
  if (op == ScalarOp::silu) return with(silu);
  if (op == ScalarOp::gelu) return with(gelu);
  if (op == ScalarOp::sigmoid) return with(sigmoid);
  with(hard_swish);
}

template <bool kSaves>
ANYFER_INLINE void run_column(const ColumnProgram& params) {
  const int number = min(thread_number(), params.columns - 1);
  const ColumnPlace place(params, params.is_backwards ? params.columns - 1 - number : number);
  wait_for_inputs();
  if (thread_number() >= params.columns || place.runs <= 0) return;
  Column accumulator = {}, saved = {};
#pragma unroll 1
  for (int index = 0; index < params.length; ++index) {
    const MachineStep step = params.steps[index];
    if (step.operand == MachineStep::kAccumulator && step.op == ScalarOp::mul) {
      for (float& x : accumulator) x *= x;
    } else if (step.operand == MachineStep::kAccumulator) {
      if (step.op != ScalarOp::cast) activate(step.op, accumulator);
    } else if (kSaves && std::cmp_equal(step.operand, params.saved)) {
      combine(step, accumulator, saved);
    } else if (step.operand == MachineStep::kLiteral || params.inputs[step.operand].spacing == 0) {
      float run[kVectorHalves];
      for (float& x : run) x = step.literal;
      if (step.operand != MachineStep::kLiteral) load<1>(run, params.inputs[step.operand], place);
      combine(step, accumulator, run);
    } else {
      Column operand;
      load<kColumnRuns>(operand, params.inputs[step.operand], place);
      combine(step, accumulator, operand);
    }
    if (kSaves && step.saved_in != MachineStep::kNowhere) {
#pragma unroll
      for (int i = 0; i < kElements; ++i) saved[i] = accumulator[i];
    }
  }

  __half* const to = static_cast<__half*>(params.output.data) + place.offset(params.output);
  InfinityWatch watch;
#pragma unroll
  for (int run = 0; run < kColumnRuns; ++run) {
    const Vector result =
        Vector::of(reinterpret_cast<const float (&)[kVectorHalves]>(accumulator[run * kVectorHalves]));
    result.store_if(run < place.runs, to + run * params.output.spacing);
    watch.see(result);
  }
  if (watch.has_seen()) check_range(params.overflow, accumulator);
}

}  // namespace

ANYFER_KERNEL(kElementwiseThreads, 6) pointwise_columns(ANYFER_PARAMS ColumnProgram params) {
  run_column<false>(params);
}
ANYFER_KERNEL(kElementwiseThreads, 4) pointwise_columns_saving(ANYFER_PARAMS ColumnProgram params) {
  run_column<true>(params);
}

}  // namespace anyfer::cuda
