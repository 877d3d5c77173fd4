// Interpreters for elementwise programs, and copies.

#include "backends/cuda/kernels/bytes.cuh"
#include "backends/cuda/kernels/elements.cuh"
#include "backends/cuda/params/elementwise.hpp"

namespace anyfer::cuda {
namespace {

struct alignas(16) Run {
  float values[kFloatRun];
};

/// A run as it comes from memory. Nothing touches its words until all of a thread's loads are in flight.
class RawRun {
 public:
  /// Reads `count` elements that are `stride` apart, or a whole vector.
  ANYFER_INLINE void load(const Strided& operand, int offset, int stride, int count, bool is_vector) {
    const bool is_wide = operand.dtype == DType::f32;
    const int size = size_of(operand.dtype);
    const char* from = static_cast<const char*>(operand.data) + int64_t{offset} * size;
    uint32_t* words = words_;
    if (size == 1 && is_vector) {
      asm volatile("ld.global.b32 %0, [%1];" : "+r"(words[0]) : "l"(from));
    } else if (size == 1) {
#pragma unroll
      for (int i = 0; i < kFloatRun; ++i, from += stride) {
        if (i < count) asm volatile("ld.global.u8 %0, [%1];" : "+r"(words[i]) : "l"(from));
      }
    } else if (is_vector && is_wide) {
      asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
                   : "l"(from));
    } else if (is_vector) {
      asm volatile("ld.global.v2.b32 {%0, %1}, [%2];" : "+r"(words[0]), "+r"(words[1]) : "l"(from));
    } else {
#pragma unroll
      for (int i = 0; i < kFloatRun; ++i, from += int64_t{stride} * size) {
        if (i < count && is_wide) asm volatile("ld.global.b32 %0, [%1];" : "+r"(words[i]) : "l"(from));
        if (i < count && !is_wide) asm volatile("ld.global.u16 %0, [%1];" : "+r"(words[i]) : "l"(from));
      }
    }
  }

  ANYFER_INLINE Run floats(DType dtype, bool is_vector) const {
    if (dtype == DType::f32) {
      return {__uint_as_float(words_[0]), __uint_as_float(words_[1]), __uint_as_float(words_[2]),
              __uint_as_float(words_[3])};
    }
    if (dtype != DType::f16) {
      const Bytes<kFloatRun> bytes{{words_[0] | words_[1] << 8 | words_[2] << 16 | words_[3] << 24}};
      const Rounding whole = Rounding::of_integers(dtype);
      return {bytes.steps(0, whole), bytes.steps(1, whole), bytes.steps(2, whole), bytes.steps(3, whole)};
    }
    const Halves<kFloatRun> halves{
        {is_vector ? words_[0] : words_[0] | words_[1] << 16, is_vector ? words_[1] : words_[2] | words_[3] << 16}};
    return {halves[0], halves[1], halves[2], halves[3]};
  }

 private:
  uint32_t words_[kFloatRun] = {};
};

ANYFER_INLINE void store_run(const Elementwise& params, int offset, int count, const Run& run) {
  const Strided& output = params.output;
  if (size_of(output.dtype) == 1) {
    const auto bytes = Bytes<kFloatRun>::cast_of(run.values);
    uint8_t* to = static_cast<uint8_t*>(output.data) + offset;
    bytes.store_if(params.vector_mask & 1, to);
    for (int i = 0; i < kFloatRun; ++i) {
      if ((params.vector_mask & 1) == 0 && i < count) to[i * output.strides[0]] = bytes.words[0] >> 8 * i;
    }
  } else if ((params.vector_mask & 1) == 0) {
    for (int i = 0; i < kFloatRun; ++i) {
      if (i < count) store_float(output, offset + i * output.strides[0], run.values[i]);
    }
  } else if (output.dtype == DType::f32) {
    *reinterpret_cast<Run*>(static_cast<float*>(output.data) + offset) = run;
  } else {
    Halves<kFloatRun>::of(run.values).store(output.data, offset);
    check_range(output.overflow, run.values);
  }
}

/// Registers cannot be indexed at run time, so a thread's slots are in shared memory.
ANYFER_INLINE Run& slot(int index) { return shared<Run>()[index * kElementwiseThreads + threadIdx.x]; }

__device__ __noinline__ float evaluate_rare(ScalarOp op, float a, float b) { return evaluate_float(op, a, b); }

/// Runs a program of floats whose inputs are in their slots.
ANYFER_INLINE Run interpret(const Program& program) {
  Run result{};
#pragma unroll 1
  for (int index = 0; index < program.length; ++index) {
    const Instruction& instruction = program.instructions[index];
    const Run a = slot(instruction.operands[0]), b = slot(instruction.operands[1]);
    const auto each = [&](auto function) {
      for (int i = 0; i < kFloatRun; ++i) result.values[i] = function(a.values[i], b.values[i]);
    };
    // clang-format off
    switch (instruction.op) {
      case ScalarOp::literal: each([&](float, float) { return instruction.literal; }); break;
      case ScalarOp::cast: result = a; break;
      case ScalarOp::add: each([](float x, float y) { return x + y; }); break;
      case ScalarOp::sub: each([](float x, float y) { return x - y; }); break;
      case ScalarOp::mul: each([](float x, float y) { return x * y; }); break;
      case ScalarOp::div: each([](float x, float y) { return x / y; }); break;
      case ScalarOp::round: each([](float x, float) { return evaluate_float(ScalarOp::round, x, 0); }); break;
      case ScalarOp::min: each([](float x, float y) { return evaluate_float(ScalarOp::min, x, y); }); break;
      case ScalarOp::max: each([](float x, float y) { return evaluate_float(ScalarOp::max, x, y); }); break;
      case ScalarOp::sigmoid: each([](float x, float) { return __fdividef(1, 1 + __expf(-x)); }); break;
      default: each([&](float x, float y) { return evaluate_rare(instruction.op, x, y); });
    }
    // clang-format on
    slot(program.inputs + index) = result;
  }
  return result;
}

/// With kHasOther there are two inputs, of which one is transposed and the other lies as the output does.
template <bool kHasOther>
ANYFER_INLINE void transpose(const Elementwise& params) {
  Index index = params.loop.index(thread_number() / 4);
  index.at[0] *= kFloatRun;
  index.at[1] = (index.at[1] * 4 + threadIdx.x % 4) * kFloatRun;
  const int width = params.extents[0] - index.at[0], height = params.extents[1] - index.at[1];
  const int turned = kHasOther ? params.turned : 0;
  const Strided &input = params.inputs[turned], &other = params.inputs[1 - turned];
  const bool is_vector = params.vector_mask >> (1 + turned) & 1,
             is_other_vector = params.vector_mask >> (2 - turned) & 1;
  const int from = input.offset(index), to = params.output.offset(index);
  wait_for_inputs();
  if (thread_number() / 4 >= params.loop.count || height <= 0) return;
  RawRun raw[kFloatRun], rows[kFloatRun];
#pragma unroll
  for (int x = 0; x < kFloatRun; ++x) {
    if (x < width) raw[x].load(input, from + x * input.strides[0], 1, height, is_vector);
  }
#pragma unroll
  for (int y = 0; y < kFloatRun; ++y) {
    if (kHasOther && y < height)
      rows[y].load(other, other.offset(index) + y * other.strides[1], other.strides[0], width, is_other_vector);
  }
  Run columns[kFloatRun];
#pragma unroll
  for (int x = 0; x < kFloatRun; ++x) columns[x] = raw[x].floats(input.dtype, is_vector);
#pragma unroll
  for (int y = 0; y < kFloatRun; ++y) {
    if (kHasOther) slot(1 - turned) = rows[y].floats(other.dtype, is_other_vector);
    slot(turned) = {columns[0].values[y], columns[1].values[y], columns[2].values[y], columns[3].values[y]};
    if (y < height) store_run(params, to + y * params.output.strides[1], width, interpret(params.program));
  }
}

template <class Change>
ANYFER_INLINE void copy_changed(const VectorCopy& params, const Change& change) {
  const Index index = params.loop.index(thread_number());
  const int from = params.input.offset(index), to = params.output.offset(index);
  wait_for_inputs();
  if (thread_number() >= params.loop.count) return;
  const uint4 vector = change(static_cast<const uint4*>(params.input.data)[from]);
#pragma unroll
  for (int i = 0; i < kMaxRepeats; ++i) {
    if (i < params.repeats) static_cast<uint4*>(params.output.data)[to + params.repeat_offsets[i]] = vector;
  }
}

}  // namespace

ANYFER_KERNEL(kElementwiseThreads) pointwise_floats(ANYFER_PARAMS Elementwise params) {
  Index index = params.loop.index(thread_number());
  index.at[0] *= kFloatRun;
  const int count = params.extents[0] - index.at[0];
  wait_for_inputs();
  if (thread_number() >= params.loop.count) return;
  RawRun inputs[kProgramInputs];
#pragma unroll
  for (int i = 0; i < kProgramInputs; ++i) {
    if (i >= params.program.inputs) break;
    const Strided& input = params.inputs[i];
    inputs[i].load(input, input.offset(index), input.strides[0], count, params.vector_mask >> (1 + i) & 1);
  }
#pragma unroll
  for (int i = 0; i < kProgramInputs; ++i) {
    if (i >= params.program.inputs) break;
    slot(i) = inputs[i].floats(params.inputs[i].dtype, params.vector_mask >> (1 + i) & 1);
  }
  store_run(params, params.output.offset(index), count, interpret(params.program));
}

/// For x * a + (y * b + c), with the inputs in that order: x and y are of one float type, and the others and the output
/// are f32 in whole vectors. It decodes boxes at the end of a detector, where an interpreter's latency would count in
/// full.
ANYFER_KERNEL(kElementwiseThreads) pointwise_two_products(ANYFER_PARAMS Elementwise params) {
  Index index = params.loop.index(thread_number());
  index.at[0] *= kFloatRun;
  const Strided &x = params.inputs[0], &y = params.inputs[2];
  const auto run_of = [&](const Strided& operand) {
    return reinterpret_cast<Run*>(static_cast<float*>(operand.data) + operand.offset(index));
  };
  const Run *a = run_of(params.inputs[1]), *b = run_of(params.inputs[3]), *c = run_of(params.inputs[4]);
  Run* to = run_of(params.output);
  int x_at = x.offset(index), y_at = y.offset(index);
  asm volatile("" : "+r"(x_at), "+r"(y_at), "+l"(a), "+l"(b), "+l"(c), "+l"(to));  // Worked out before the wait.
  wait_for_inputs();
  if (thread_number() >= params.loop.count) return;
  const auto finish = [&]<class Element>(const Element* xs, const Element* ys) {
    const Run first = *a, second = *b;
    Run result = *c;
    for (int i = 0; i < kFloatRun; ++i) {
      const float left = xs[x_at + i * x.strides[0]], right = ys[y_at + i * y.strides[0]];
      result.values[i] = left * first.values[i] + (right * second.values[i] + result.values[i]);
    }
    *to = result;
  };
  x.dtype == DType::f32 ? finish(static_cast<const float*>(x.data), static_cast<const float*>(y.data))
                        : finish(static_cast<const __half*>(x.data), static_cast<const __half*>(y.data));
}

/// For one input that is contiguous along another axis than the output: a thread turns a 4x4 block over.
ANYFER_KERNEL(kElementwiseThreads) pointwise_transposing(ANYFER_PARAMS Elementwise params) { transpose<false>(params); }
ANYFER_KERNEL(kElementwiseThreads) pointwise_transposing_one(ANYFER_PARAMS Elementwise params) {
  transpose<true>(params);
}

/// For any program and element types, one element a thread.
ANYFER_KERNEL(kElementwiseThreads) pointwise_scalars(ANYFER_PARAMS Elementwise params) {
  const Index index = params.loop.index(thread_number());
  wait_for_inputs();
  if (thread_number() >= params.loop.count) return;
  Scalar slots[kProgramInputs + kProgramInstructions];
  int used = 0;
  for (; used < params.program.inputs; ++used)
    slots[used] = load_scalar(params.inputs[used], params.inputs[used].offset(index));
  for (int i = 0; i < params.program.length; ++i) {
    const Instruction& step = params.program.instructions[i];
    slots[used++] = evaluate(step, slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]);
  }
  store_scalar(params.output, params.output.offset(index), slots[used - 1]);
}

ANYFER_KERNEL(kElementwiseThreads) copy_vectors(ANYFER_PARAMS VectorCopy params) {
  copy_changed(params, [](uint4 vector) { return vector; });
}

ANYFER_KERNEL(kElementwiseThreads) look_up_bytes(ANYFER_PARAMS ByteLookup params) {
  if (threadIdx.x < sizeof params.table / 4) shared<uint32_t>()[threadIdx.x] = params.table[threadIdx.x];
  __syncthreads();
  const auto look_up = [](uint32_t word) {
    uint32_t found = 0;
    for (int shift = 0; shift < 32; shift += 8) found |= shared<uint8_t>()[word >> shift & 0xFF] << shift;
    return found;
  };
  copy_changed(params.copy,
               [&](uint4 it) { return uint4{look_up(it.x), look_up(it.y), look_up(it.z), look_up(it.w)}; });
}

}  // namespace anyfer::cuda
