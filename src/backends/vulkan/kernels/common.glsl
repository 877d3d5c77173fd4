// What every shader starts with: its parameters, and the addresses of its operands.
//
// Each shader is compiled four times. HAS_F16 is 1 for devices that compute in f16 and can be told to round it to
// nearest. IS_LEAST is 1 for those that lack 64-bit integers or narrow loads, or do not promise to keep infinities and NaN.
// Convolutions are compiled twice more with HAS_DOTS, for devices that have the packed dot product of bytes.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require

#if !IS_LEAST
spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
#endif
#if HAS_F16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
#endif

#include "memory.glsl"

layout(local_size_x_id = 0) in;
const int kThreads = int(gl_WorkGroupSize.x);

layout(push_constant) uniform PushConstants {
  Address params;
  Address target;
  Address sources[6];
  Address weights[2];
  Address overflow;
  uint first_group;
} addresses;

int own_group() { return int(addresses.first_group + gl_WorkGroupID.x); }
int own_thread() { return int(gl_LocalInvocationID.x); }
int thread_number() { return own_group() * kThreads + own_thread(); }

// A pipeline that is specialised has its parameters as constants, so that the driver unrolls its loops and divides by
// multiplying. One that is not reads them from memory, and serves many steps.
layout(constant_id = 1) const bool kIsSpecialised = false;

// Whether an operand may be of bytes. It spares the other general pipelines that code.
layout(constant_id = 15) const bool kHasBytes = false;

#define WORD(row, column) layout(constant_id = 16 + 8 * row + column) const uint kWord##row##_##column = 0;
#define WORD_NAME(row, column) kWord##row##_##column,
#define EIGHT(X, row) X(row, 0) X(row, 1) X(row, 2) X(row, 3) X(row, 4) X(row, 5) X(row, 6) X(row, 7)
#define ALL_WORDS(X)                                                                                   \
  EIGHT(X, 0) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5) EIGHT(X, 6) EIGHT(X, 7)      \
  EIGHT(X, 8) EIGHT(X, 9) EIGHT(X, 10) EIGHT(X, 11) EIGHT(X, 12) EIGHT(X, 13) EIGHT(X, 14) EIGHT(X, 15)
ALL_WORDS(WORD)

uint constant_words[129] = uint[](ALL_WORDS(WORD_NAME) 0);
int words_read = 0;

uint next_word() {
  const int index = words_read++;
  return kIsSpecialised ? constant_words[index] : InWord(advance(addresses.params, 4 * index)).value;
}

void read(out int field) { field = int(next_word()); }
void read(out float field) { field = uintBitsToFloat(next_word()); }

#define STRUCT(name) struct name {
#define FIELD(type, name) type name;
#define INT(name) FIELD(int, name)
#define FLOAT(name) FIELD(float, name)
#define ARRAY(type, name, count) type name[count];
#define END_STRUCT };
#include "../params/structs.inc"
#undef STRUCT
#undef FIELD
#undef ARRAY
#undef END_STRUCT

#define STRUCT(name) void read(out name whole) {
#define FIELD(type, name) read(whole.name);
#define ARRAY(type, name, count) REPEAT_##count(read, whole.name)
#define REPEAT_3(X, array) X(array[0]); X(array[1]); X(array[2]);
#define REPEAT_4(X, array) REPEAT_3(X, array) X(array[3]);
#define REPEAT_6(X, array) REPEAT_3(X, array) X(array[3]); X(array[4]); X(array[5]);
#define REPEAT_8(X, array) REPEAT_6(X, array) X(array[6]); X(array[7]);
#define REPEAT_16(X, array) \
  REPEAT_8(X, array) X(array[8]); X(array[9]); X(array[10]); X(array[11]); X(array[12]); X(array[13]); X(array[14]); X(array[15]);
#define END_STRUCT }
#include "../params/structs.inc"

#define CODE(name, number, enumerator) const int name = number;
#include "../params/codes.inc"

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NAN uintBitsToFloat(0x7FC00000u)

// For numbers that are not negative, which lets a constant divisor cost less.
int quotient(int n, int divisor) { return int(uint(n) / uint(divisor)); }
int ceil_div(int n, int divisor) { return int((uint(n) + uint(divisor) - 1) / uint(divisor)); }

// Returns the remainder, and leaves the quotient in `n`.
int take(inout int n, int divisor) {
  const int whole = n;
  n = quotient(whole, divisor);
  return whole - n * divisor;
}

// Unlike &&, this is no branch.
bool both(bool a, bool b) { return all(bvec2(a, b)); }

bool is_below(int index, int limit) { return uint(index) < uint(limit); }  // Negative numbers become huge.

#define Index int[8]

Index index_of(Loop loop, int number) {
  Index index;
  [[unroll]] for (int axis = 0; axis < 8; ++axis) {
    index[axis] = 0;
    if (axis + 1 < loop.rank) index[axis] = take(number, loop.lengths[axis]);
    if (axis + 1 == loop.rank) index[axis] = number;
  }
  return index;
}

int offset_of(Index strides, Index index) {
  int sum = 0;
  [[unroll]] for (int axis = 0; axis < 8; ++axis) sum += strides[axis] * index[axis];
  return sum;
}
