#version 460
// Convolution without matrix units. A thread sums kPixels pixels by eight output channels in registers, from the patch
// and from weights that come through the cache, one step ahead of their use.
// Weights are [block][step][slice][factor of the step][column].
//
// With kIsWinograd it is F(2x2, 3x3): a slot is a block of 2x2 outputs, the patch is [slice][slot][pitch], and the 16
// slices are the places of the transformed block.

#include "common.glsl"
#include "sums.glsl"

layout(constant_id = 5) const int kPixels = 1;
// A step is one vector of depth. So many of them are summed as pairs of f16 before they join the f32 sums; or none.
layout(constant_id = 6) const int kPackedSteps = 0;
layout(constant_id = 7) const bool kIsWinograd = false;
layout(constant_id = 8) const int kPixelsAtOnce = 1;  // Of each thread, whose sums fit in shared memory together.

Sums sums[kPixels];
int input_sums[kPixels];
int starts[kPixels];  // In the patch.
int slice;

int step_offset(int step) {
  if (kIsWinograd) return step;
  const int vector = take(step, quotient(p.chunk, p.slices)) * p.slices + slice;
  return tap_offset(step) + vector;
}

// The weights of the next step. A row of eight columns is one vector of f16, or two of words.
uvec4 weights[8];
uint next_weights, last_weights;  // Offsets in bytes.

uint step_bytes() { return uint(p.slices * p.columns * 16); }

void load_weights(int i) {
  const int offset = kIsHalf ? i * p.columns / 8 : i / 2 * p.columns / 4 + i % 2;
  weights[i] = load_vector(advance(addresses.weights[0], next_weights), offset, 16);
}

// Moves on in the weights, and returns where the step is in the patch.
int begin_step(int step) {
  next_weights = min(next_weights + step_bytes(), last_weights);
  return step_offset(step);
}

void multiply(int step) {
  const int offset = begin_step(step);
  uvec4 inputs[kPixels];
  [[unroll]] for (int i = 0; i < kPixels; ++i) inputs[i] = tile[starts[i] + offset];
  [[unroll]] for (int i = 0; i < kPixels; ++i) add_up(input_sums[i], inputs[i]);
  [[unroll]] for (int k = 0; k < kFactors; ++k) {
    Sums row = sums_of_bits(weights[2 * k & 7], weights[2 * k + 1 & 7]);
#if !HAS_DOTS
    if (kIsHalf) row = unpack_run(weights[k]);
#endif
    [[unroll]] for (int i = 0; i < kPixels; ++i) {
      const Sum value = factor_of(inputs[i], k);
      sums[i] = Sums(multiply_add(value, row[0], sums[i][0]), multiply_add(value, row[1], sums[i][1]));
    }
    [[unroll]] for (int i = 0; i < 8 / kFactors; ++i) load_weights(k * (8 / kFactors) + i);
  }
}

#if HAS_F16 && !HAS_DOTS
void multiply_packed(int first_step, int end_step) {
  f16vec2 parts[kPixels][4];
  [[unroll]] for (int i = 0; i < 4 * kPixels; ++i) parts[i / 4][i % 4] = f16vec2(0);
  [[dont_unroll]] for (int step = first_step;;) {
    const int offset = begin_step(step);
    uvec4 inputs[kPixels];
    [[unroll]] for (int i = 0; i < kPixels; ++i) inputs[i] = tile[starts[i] + offset];
    [[unroll]] for (int k = 0; k < 8; ++k) {
      [[unroll]] for (int i = 0; i < kPixels; ++i) {
        const f16vec2 value = f16vec2(unpackFloat2x16(inputs[i][k / 2])[k % 2]);
        [[unroll]] for (int j = 0; j < 4; ++j) parts[i][j] = fma(value, unpackFloat2x16(weights[k][j]), parts[i][j]);
      }
      load_weights(k);
    }
    if (kPackedSteps == 1 || ++step == end_step) break;
  }
  [[unroll]] for (int i = 0; i < kPixels; ++i) sums[i] += Run(vec2(parts[i][0]), vec2(parts[i][1]), vec2(parts[i][2]), vec2(parts[i][3]));
}
#endif

// a + factor * b, for vectors of the patch's type.
uvec4 combine(uvec4 a, float factor, uvec4 b) {
#if HAS_F16
  if (kPackedSteps > 0) {
    [[unroll]] for (int i = 0; i < 4; ++i) a[i] = packFloat2x16(fma(f16vec2(factor), unpackFloat2x16(b[i]), unpackFloat2x16(a[i])));
    return a;
  }
#endif
  if (kIsHalf) return pack_run(unpack_run(a) + factor * unpack_run(b));
  return floatBitsToUint(uintBitsToFloat(a) + factor * uintBitsToFloat(b));
}

// The input transform turns d0..d3 into d0 - d2, d1 + d2, d2 - d1 and d1 - d3, along each axis. A thread makes one row.
void load_transformed_patch(int chunk) {
  for (int item = own_thread(); item < 4 * p.slots * p.chunk; item += kThreads) {
    int row = item;
    const int vector = take(row, p.chunk), slot = take(row, p.slots);
    int y = slot;
    const int x = take(y, p.row_slots);
    const ivec3 first = tap_of(p.conv, corner + ivec3(2 * x, 2 * y, 0), 0, 0);
    const int kept = row == 3 ? 1 : row, other = row == 2 ? 1 : max(row, 2);
    uvec4 d[4];
    [[unroll]] for (int i = 0; i < 4; ++i) {
      d[i] = combine(for_patch(load_depth(first + ivec3(i, kept, 0), chunk * p.chunk + vector, true)), row == 1 ? 1 : -1,
                     for_patch(load_depth(first + ivec3(i, other, 0), chunk * p.chunk + vector, true)));
    }
    const int plane = p.slots * p.pitch, place = 4 * row * plane + slot * p.pitch + vector;
    tile[place] = combine(d[0], -1, d[2]);
    tile[place + plane] = combine(d[1], 1, d[2]);
    tile[place + 2 * plane] = combine(d[2], -1, d[1]);
    tile[place + 3 * plane] = combine(d[1], -1, d[3]);
  }
}

// Stores the outputs of `slots` slots from `first_slot` on. The output transform is m0 + m1 + m2 and m1 - m2 - m3.
void finish_slots(int first_slot, int slots) {
  const int runs = p.columns / kRun;
  for (int item = own_thread(); item < slots * runs * (kIsWinograd ? 4 : 1); item += kThreads) {
    int quarter = item;
    const int run = take(quarter, runs), slot = take(quarter, slots);
    Sums total = start_of(run);
    Output place;
    if (kIsWinograd) {
      const int right = quarter & 1, below = quarter >> 1;
      int y = first_slot + slot;
      const int x = take(y, p.row_slots);
      place = output_at(2 * x + right, 2 * y + below, run);
      [[unroll]] for (int i = 0; i < 9; ++i) {
        const bool is_negative = (below == 1 && i / 3 > 0) != (right == 1 && i % 3 > 0);
        total = plus(total, sums_at((4 * (below + i / 3) + right + i % 3) * slots + slot, run), is_negative ? -1 : 1);
      }
    } else {
      place = output_of(first_slot + slot, run);
      [[unroll]] for (int i = 0; i < p.slices; ++i) total = plus(total, sums_at(i * slots + slot, run), 1);
    }
    if (!place.exists) continue;
    const Run result = biased(total, run);
    if (kPackedSteps > 0 || (kIsHalf && kIsWinograd)) watch_partial_sums(result);
    finish_run(p.conv, place.pixel, place.channel, place.count, result, load_residual(p.conv, place.pixel, place.channel, place.count));
  }
}

void main() {
  read(p);
  find_tile();
  const int rows = p.slots / kPixels;
  slice = own_thread();
  const int run = take(slice, p.columns / kRun), row = take(slice, rows);
  [[unroll]] for (int i = 0; i < kPixels; ++i) {
    const int slot = i * rows + row;
    starts[i] = kIsWinograd ? (slice * p.slots + slot) * p.pitch : patch_offset(min(slot, p.y.outputs * p.row_slots - 1));
    sums[i] = no_sums();
    input_sums[i] = 0;
  }

  const int steps = kIsWinograd ? p.chunk : p.y.taps * p.x.taps * quotient(p.chunk, p.slices);
  if (!kIsWinograd) fetch(0, 0);
  next_weights = uint(weight_block() * p.chunks * steps) * step_bytes() + uint(slice * p.columns * 16 + run * kRun * (16 / kFactors));
  last_weights = next_weights + uint(p.chunks * steps - 1) * step_bytes();
  [[unroll]] for (int i = 0; i < 8; ++i) load_weights(i);

  // NVIDIA's driver keeps a loop that runs once, unless its condition is a constant.
  [[dont_unroll]] for (int chunk = 0;;) {
    if (kIsWinograd) {
      load_transformed_patch(chunk);
    } else {
      fill_patch(chunk);
    }
    barrier();
    [[dont_unroll]] for (int step = 0; step < steps; step += max(kPackedSteps, 1)) {
#if HAS_F16 && !HAS_DOTS
      if (kPackedSteps > 0) multiply_packed(step, min(step + kPackedSteps, steps));
#endif
      if (kPackedSteps == 0) multiply(step);
    }
    if (p.chunks == 1 || ++chunk == p.chunks) break;
    if (!kIsWinograd) fetch(chunk, 0);
    barrier();
  }

  [[dont_unroll]] for (int first = 0; first < kPixels; first += kPixelsAtOnce) {
    barrier();
    [[unroll]] for (int i = 0; i < kPixels; ++i) {
      if (i / kPixelsAtOnce * kPixelsAtOnce != first) continue;
      share_sums((slice * kPixelsAtOnce + i % kPixelsAtOnce) * rows + row, run, unshifted(sums[i], input_sums[i], run));
    }
    barrier();
    finish_slots(first * rows, kPixelsAtOnce * rows);
  }
}
