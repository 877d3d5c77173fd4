// The sums of a tiled convolution, which are floats or, with the dot product, integers.
//
// The dot product takes signed bytes on both sides: inputs x with their zero point z still in them, and weights
// b = w + s, where the shift s is zero unless a filter w does not fit. So the sum of (x - z) w is that of x b, less s
// times that of x, less z times that of w. The last is the channel's start. Padding has x = z and w = 0.

#include "patch.glsl"

#if HAS_DOTS
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)  // OpSDot
int dot_of_bytes(int a, int b, spirv_literal int packing);

#define Sum int
#define Sum4 ivec4
#define Sums ivec4[2]
#define SUM_OF_BITS(bits) ivec4(bits)
#define BITS_OF_SUM(sums) uvec4(sums)

int factor_of(uvec4 vector, int k) { return int(vector[k & 3]); }
int multiply_add(int a, int b, int sum) { return dot_of_bytes(a, b, 0) + sum; }
ivec4 multiply_add(int a, ivec4 b, ivec4 sums) {
  return ivec4(multiply_add(a, b.x, sums.x), multiply_add(a, b.y, sums.y), multiply_add(a, b.z, sums.z), multiply_add(a, b.w, sums.w));
}
#else
#define Sum float
#define Sum4 vec4
#define Sums Run
#define SUM_OF_BITS(bits) uintBitsToFloat(bits)
#define BITS_OF_SUM(sums) floatBitsToUint(sums)

float factor_of(uvec4 vector, int k) { return kIsHalf ? unpackHalf2x16(vector[k / 2])[k % 2] : uintBitsToFloat(vector[k & 3]); }
float multiply_add(float a, float b, float sum) { return fma(a, b, sum); }
vec4 multiply_add(float a, vec4 b, vec4 sums) { return fma(vec4(a), b, sums); }
#endif

Sums sums_of_bits(uvec4 low, uvec4 high) { return Sums(SUM_OF_BITS(low), SUM_OF_BITS(high)); }
Sums no_sums() { return sums_of_bits(uvec4(0), uvec4(0)); }
Sums plus(Sums a, Sums b, int factor) { return Sums(a[0] + Sum(factor) * b[0], a[1] + Sum(factor) * b[1]); }

Sums load_sums(int row, int run) {
  const int at = row * row_width() + column_of(run);
  return sums_of_bits(load_vector(addresses.weights[1], at, 4), load_vector(addresses.weights[1], at + 4, 4));
}

bool has_shifts() { return HAS_DOTS != 0 && p.has_shifts != 0; }

// For the shifts, a thread keeps the sum of the inputs that it has multiplied.
void add_up(inout int sum, uvec4 inputs) {
#if HAS_DOTS
  [[unroll]] for (int k = 0; k < 4 && has_shifts(); ++k) sum = multiply_add(int(inputs[k]), 0x01010101, sum);
#endif
}

Sums unshifted(Sums sums, int input_sum, int run) { return has_shifts() ? plus(sums, load_sums(kShifts, run), -input_sum) : sums; }

// The sums pass through shared memory as [slice][slot][sum_pitch()] vectors.
int sum_pitch() { return p.columns / 4 + 1; }

Sums sums_at(int row, int run) {
  const int at = row * sum_pitch() + 2 * run;
  return sums_of_bits(tile[at], tile[at + 1]);
}

void share_sums(int row, int run, Sums sums) {
  const int at = row * sum_pitch() + 2 * run;
  tile[at] = BITS_OF_SUM(sums[0]);
  tile[at + 1] = BITS_OF_SUM(sums[1]);
}

// What the sums of all slices are added to, and what then gives them their bias if they lack it.
Sums start_of(int run) { return HAS_DOTS != 0 ? load_sums(kStarts, run) : kHasBytes ? no_sums() : load_sums(kBiases, run); }

Run biased(Sums total, int run) {
  const Run floats = Run(total[0], total[1]);
  return kHasBytes ? scaled_and_biased(floats, row_width(), column_of(run)) : floats;
}

// Packed sums and transformed operands overflow before they are stored, and an activation could hide that. Those of
// bytes are scaled so that they cannot.
void watch_partial_sums(Run total) {
  const vec4 sizes = abs(total[0]) + abs(total[1]);
  if (!kHasBytes && !is_finite(sizes.x + sizes.y + sizes.z + sizes.w)) report_overflow();
}
