#version 460
// Runs an elementwise program of floats and bytes, a run of elements a thread. When the pipeline is specialised, the driver folds
// the interpreter away.

#include "common.glsl"

layout(constant_id = 2) const bool kMayLoop = true;
#define MAY_LOOP kMayLoop

#include "floats.glsl"
#include "math.glsl"

// A cast, which goes towards zero and wraps around. From 2^31 on, floats are multiples of 256.
float wrap_to_byte(float x, int dtype) {
  return byte_of(uint(abs(x) < 2147483648.0 ? int(x) : x >= 9223372036854775808.0 ? -1 : 0), dtype, 0);
}

void main() {
  Elementwise p;
  read(p);
  if (!is_below(thread_number(), p.loop.count)) return;
  const Index index = index_of(p.loop, thread_number());
  int count = p.run;
  [[unroll]] for (int axis = 0; axis < 8; ++axis) {
    if (axis == p.run_axis && p.extent % p.run != 0) count = p.extent - index[axis] * kRun;
  }

  Run runs[6];
  [[unroll]] for (int i = 0; i < 6; ++i) {
    const Strided source = p.sources[i];
    runs[i] = run_of(0);
    if (i >= p.source_count) continue;
    runs[i] = load_run(addresses.sources[i], source.dtype, offset_of(source.strides, index), source.step, count,
                       source.is_vector);
  }

  Run results = run_of(0);
  [[unroll]] for (int element = 0; element < p.run; ++element) {
    float slots[22], result = 0;
    [[unroll]] for (int i = 0; i < 6; ++i) slots[i] = ELEMENT(runs[i], element);
    [[unroll]] for (int i = 0; i < p.operation_count; ++i) {
      const Operation operation = p.program[i];
      const float a = slots[operand_of(operation, 0)], b = slots[operand_of(operation, 1)];
      result = op_of(operation) == kOpLiteral ? operation.literal : evaluate_float(op_of(operation), a, b);
      if (is_byte(operation.code >> 10 & 15) && !is_byte(operation.code >> 6 & 15)) result = wrap_to_byte(result, operation.code >> 10 & 15);
      slots[p.source_count + i] = result;
    }
    ELEMENT(results, element) = result;
  }
  store_run(addresses.target, p.target.dtype, offset_of(p.target.strides, index), p.target.step, count,
            p.target.is_vector, results);
}
