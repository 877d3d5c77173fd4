// The usual elementwise programs of floats, which may start and end with casts of bytes, on runs of eight elements that
// stay in registers. Registers cannot be indexed at run time, so each step branches to its operand and to its
// operation; all threads go the same way.

#include "backends/cuda/kernels/bytes.cuh"
#include "backends/cuda/params/elementwise.hpp"

namespace anyfer::cuda {
namespace {

#if __CUDA_ARCH__ == 750
constexpr int kStreamingBlocks = 8;  // All that Turing holds.
#else
constexpr int kStreamingBlocks = 12;
#endif

struct Eight {
  float at[kVectorHalves];

  ANYFER_INLINE static Eight of(float value) { return {value, value, value, value, value, value, value, value}; }
};

template <int kIndex = 0, class Visit>
ANYFER_INLINE void for_each_register(const Visit& visit) {
  visit.template operator()<kIndex>();
  if constexpr (kIndex + 1 < kMachineRegisters) for_each_register<kIndex + 1>(visit);
}

/// The compiler would merge plain copies into one that indexes the registers, and so put those into local memory.
template <int kIndex>
ANYFER_INLINE void copy(Eight& to, const Eight& from) {
  for (int i = 0; i < kVectorHalves; ++i)
    asm volatile("mov.f32 %0, %1; // %2" : "=f"(to.at[i]) : "f"(from.at[i]), "n"(kIndex));
}

/// Where a run is in an operand.
struct RunPlace {
  int at[kMachineRank];

  /// This thread's.
  ANYFER_INLINE explicit RunPlace(const VectorProgram& params) {
    int number = params.is_backwards ? params.runs - 1 - thread_number() : thread_number();
    for (int axis = 0; axis < kMachineRank - 1; ++axis) at[axis] = params.lengths[axis].take(number);
    at[kMachineRank - 1] = number;
  }

  ANYFER_INLINE int offset(const RunOperand& operand) const {
    int sum = 0;
    for (int axis = 0; axis < kMachineRank; ++axis) sum += at[axis] * operand.strides[axis];
    return sum;
  }
};

/// Leaves the bits as they are, so that nothing waits for one input before the next is asked for.
ANYFER_INLINE void load_bits(Eight& run, const RunOperand& operand, int offset) {
  const auto* halves = static_cast<const uint16_t*>(operand.data) + offset;
  const auto* floats = static_cast<const float*>(operand.data) + offset;
  const auto load_four = [&](int first, const void* from) {
    const float4 four = *static_cast<const float4*>(from);
    run.at[first] = four.x, run.at[first + 1] = four.y, run.at[first + 2] = four.z, run.at[first + 3] = four.w;
  };
  if (size_of(operand.dtype) == 1) {
    const auto* bytes = static_cast<const uint8_t*>(operand.data) + offset;
    const float2 words = operand.repeats ? float2{__uint_as_float(*bytes)} : *reinterpret_cast<const float2*>(bytes);
    run.at[0] = words.x, run.at[1] = words.y;
  } else if (operand.repeats) {
    run.at[0] = operand.dtype == DType::f16 ? __uint_as_float(*halves) : *floats;
  } else if (operand.dtype == DType::f16) {
    load_four(0, halves);
  } else {
    load_four(0, floats);
    load_four(4, floats + 4);
  }
}

ANYFER_INLINE void widen(Eight& run, const RunOperand& operand) {
  if (size_of(operand.dtype) == 1) {
    const Bytes<kVectorHalves> bytes{{__float_as_uint(run.at[0]), __float_as_uint(run.at[1])}};
    for (int i = 0; i < kVectorHalves; ++i) run.at[i] = bytes.steps(i, Rounding::of_integers(operand.dtype));
  } else if (operand.dtype == DType::f16) {
    Vector halves;
    for (int i = 0; i < kVectorHalves / 2; ++i) halves.pairs[i] = __float_as_uint(run.at[i]);
    for (int i = 0; i < kVectorHalves; ++i) run.at[i] = halves[i];
  }
  if (operand.repeats) run = Eight::of(run.at[0]);
}

ANYFER_INLINE void apply(const MachineStep& step, Eight& accumulator, const Eight& operand) {
  const auto each = [&](auto function) {
    for (int i = 0; i < kVectorHalves; ++i) accumulator.at[i] = function(accumulator.at[i], operand.at[i]);
  };
  const auto exactly = [&]<ScalarOp kOp> { each([](float x, float y) { return evaluate_float(kOp, x, y); }); };
  const auto sigmoid_of = [](float x) { return __fdividef(1, 1 + __expf(-x)); };
  using enum ScalarOp;
  // clang-format off
  switch (step.op) {
    case cast: accumulator = operand; break;
    case add: exactly.operator()<add>(); break;
    case mul: exactly.operator()<mul>(); break;
    case min: exactly.operator()<min>(); break;
    case max: exactly.operator()<max>(); break;
    case neg: exactly.operator()<neg>(); break;
    case abs: exactly.operator()<abs>(); break;
    case round: exactly.operator()<round>(); break;
    case sqrt: exactly.operator()<sqrt>(); break;
    case exp: exactly.operator()<exp>(); break;
    case tanh: exactly.operator()<tanh>(); break;
    case gelu: exactly.operator()<gelu>(); break;
    case sub: each([&](float x, float y) { return step.is_reversed ? y - x : x - y; }); break;
    case div: each([&](float x, float y) { return (step.is_reversed ? y : x) / (step.is_reversed ? x : y); }); break;
    case sigmoid: each([&](float x, float) { return sigmoid_of(x); }); break;
    case silu: each([&](float x, float) { return x * sigmoid_of(x); }); break;
    default: each([](float x, float) { return x * __saturatef(fmaf(x, 1.0F / 6, 0.5F)); });
  }
  // clang-format on
}

ANYFER_INLINE void store_result(const VectorProgram& params, const RunPlace& place, const Eight& result) {
  const int offset = place.offset(params.output);
  if (size_of(params.output.dtype) == 1) {
    Bytes<kVectorHalves>::cast_of(result.at).store_if(true, static_cast<uint8_t*>(params.output.data) + offset);
    return;
  }
  if (params.output.dtype == DType::f16) {
    Vector::of(result.at).store(params.output.data, offset);
    return check_range(params.overflow, result.at);
  }
  auto* to = reinterpret_cast<float4*>(static_cast<float*>(params.output.data) + offset);
  to[0] = {result.at[0], result.at[1], result.at[2], result.at[3]};
  to[1] = {result.at[4], result.at[5], result.at[6], result.at[7]};
}

}  // namespace

/// For the sum or the product of two inputs, where all are runs of halves.
ANYFER_KERNEL(kElementwiseThreads) pointwise_pairs(ANYFER_PARAMS VectorProgram params) {
  const RunPlace place(params);
  const int first_at = place.offset(params.inputs[0]), second_at = place.offset(params.inputs[1]);
  const bool adds = params.steps[1].op == ScalarOp::add;
  wait_for_inputs();
  if (thread_number() >= params.runs) return;
  const Vector first = Vector::load(params.inputs[0].data, first_at);
  const Vector second = Vector::load(params.inputs[1].data, second_at);
  float results[kVectorHalves];
  for (int i = 0; i < kVectorHalves; ++i) results[i] = adds ? first[i] + second[i] : first[i] * second[i];
  Vector::of(results).store(params.output.data, place.offset(params.output));
  check_range(params.overflow, results);
}

ANYFER_KERNEL(kElementwiseThreads) quantise_vectors(ANYFER_PARAMS VectorProgram params) {
  const RunPlace place(params);
  wait_for_inputs();
  if (thread_number() >= params.runs) return;
  Eight run{};
  load_bits(run, params.inputs[0], place.offset(params.inputs[0]));
  widen(run, params.inputs[0]);
  Bytes<kVectorHalves>::of(run.at, params.rounding)
      .store_if(true, static_cast<uint8_t*>(params.output.data) + place.offset(params.output));
}

ANYFER_KERNEL(kElementwiseThreads, 6) pointwise_vectors(ANYFER_PARAMS VectorProgram params) {
  const RunPlace place(params);
  wait_for_inputs();
  if (thread_number() >= params.runs) return;

  Eight registers[kMachineRegisters] = {}, accumulator{};
  for_each_register([&]<int kIndex> {
    if (kIndex < params.input_count)
      load_bits(registers[kIndex], params.inputs[kIndex], place.offset(params.inputs[kIndex]));
  });
  for_each_register([&]<int kIndex> {
    if (kIndex < params.input_count) widen(registers[kIndex], params.inputs[kIndex]);
  });
#pragma unroll 1
  for (int index = 0; index < params.length; ++index) {
    const MachineStep step = params.steps[index];
    Eight operand = step.operand == MachineStep::kLiteral ? Eight::of(step.literal) : accumulator;
    for_each_register([&]<int kIndex> {
      if (step.operand == kIndex) copy<kIndex>(operand, registers[kIndex]);
    });
    apply(step, accumulator, operand);
    if (step.saved_in == MachineStep::kNowhere) continue;
    for_each_register([&]<int kIndex> {
      if (step.saved_in == kIndex) copy<kIndex>(registers[kIndex], accumulator);
    });
  }
  store_result(params, place, accumulator);
}

/// For programs that save nothing. Loading each input at its turn takes few registers, so that enough threads are
/// resident to keep the memory busy.
ANYFER_KERNEL(kElementwiseThreads, kStreamingBlocks) pointwise_streaming(ANYFER_PARAMS VectorProgram params) {
  const RunPlace place(params);
  wait_for_inputs();
  if (thread_number() >= params.runs) return;
  Eight accumulator{};
#pragma unroll 1
  for (int index = 0; index < params.length; ++index) {
    const MachineStep step = params.steps[index];
    Eight operand{};
    if (step.operand < kMachineRegisters) {
      const RunOperand& input = params.inputs[step.operand];
      load_bits(operand, input, place.offset(input));
      widen(operand, input);
    } else {
      operand = step.operand == MachineStep::kLiteral ? Eight::of(step.literal) : accumulator;
    }
    apply(step, accumulator, operand);
  }
  store_result(params, place, accumulator);
}

}  // namespace anyfer::cuda
