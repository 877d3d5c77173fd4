#version 460
// Convolution for GPUs whose threads have few registers, and whose multiply-adds can take a factor from any lane of a
// register: Intel's. A lane sums kPixels pixels by kColumns output channels. All lanes of a subgroup have the same
// channels, so a weight is held once, by the lane of its column, and its broadcast costs no instruction.
//
// A step is one vector of depth. Weights are [block][step][slice][column] vectors.

#include "common.glsl"
#include "sums.glsl"

#extension GL_KHR_shader_subgroup_ballot : require
#if HAS_F16
#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#endif

layout(constant_id = 5) const int kLanes = 16;
layout(constant_id = 6) const int kPixels = 1;
layout(constant_id = 7) const int kRuns = 1;
layout(constant_id = 8) const int kLaneVectors = 1;  // Of a step's weights: enough for all the columns.
// So many steps, an even number, are summed as f16 before they join the f32 sums; or none.
layout(constant_id = 9) const int kPackedSteps = 0;
layout(constant_id = 10) const int kMostSteps = 1;  // Of a chunk.
layout(constant_id = 11) const int kStepsAtOnce = 1;  // One or two packed ones. Mesa loads all that is unrolled at once.

const int kColumns = kRuns * kRun;

// Where each step of a chunk is in the patch. Working that out in the loop would cost a tenth of its time.
shared int step_offsets[kMostSteps];

Sum sums[kPixels][kColumns];
int input_sums[kPixels];
int starts[kPixels];              // In the patch.
uint next_weights[kLaneVectors];  // This lane's, as offsets in bytes.
uvec4 inputs[kPixels], weights[kLaneVectors];

// Zero. That Mesa cannot tell keeps it from making block loads of step_offsets, which take more instructions to set up.
int first_step() { return int(gl_SubgroupInvocationID >> 7); }

void load_step(int step) {
  const int offset = p.y.taps * p.x.taps > 1 ? step_offsets[step] : step * p.slices;
  [[unroll]] for (int i = 0; i < kLaneVectors; ++i) {
    weights[i] = InVector(advance(addresses.weights[0], next_weights[i])).value;
    next_weights[i] += uint(p.slices * p.columns * 16);
  }
  [[unroll]] for (int i = 0; i < kPixels; ++i) inputs[i] = tile[starts[i] + offset];
}

void multiply(int step) {
  load_step(step);
  [[unroll]] for (int i = 0; i < kPixels; ++i) add_up(input_sums[i], inputs[i]);
  [[unroll]] for (int k = 0; k < kFactors; ++k) {
    [[unroll]] for (int j = 0; j < kColumns; ++j) {
      const Sum weight = subgroupBroadcast(factor_of(weights[j / kLanes], k), j % kLanes);
      [[unroll]] for (int i = 0; i < kPixels; ++i) sums[i][j] = multiply_add(factor_of(inputs[i], k), weight, sums[i][j]);
    }
  }
}

#if HAS_F16 && !HAS_DOTS
float16_t half_of(uvec4 vector, int k) { return unpackFloat2x16(vector[k / 2])[k % 2]; }

float16_t parts[kPixels][kColumns];

void multiply_packed(int step) {
  load_step(step);
  [[unroll]] for (int k = 0; k < 8; ++k) {
    [[unroll]] for (int j = 0; j < kColumns; ++j) {
      const float16_t weight = subgroupBroadcast(half_of(weights[j / kLanes], k), j % kLanes);
      [[unroll]] for (int i = 0; i < kPixels; ++i) parts[i][j] = fma(half_of(inputs[i], k), weight, parts[i][j]);
    }
  }
}

void clear_parts() {
  [[unroll]] for (int i = 0; i < kPixels * kColumns; ++i) parts[i / kColumns][i % kColumns] = float16_t(0);
}

void add_parts() {
  [[unroll]] for (int i = 0; i < kPixels * kColumns; ++i) sums[i / kColumns][i % kColumns] += float(parts[i / kColumns][i % kColumns]);
}

void sum_packed(int steps) {
  const int whole = steps - steps % kStepsAtOnce;
  [[dont_unroll]] for (int step = first_step(); step < whole;) {
    const int end_step = min(step + kPackedSteps, whole);
    clear_parts();
    [[dont_unroll]] do {
      [[unroll]] for (int i = 0; i < kStepsAtOnce; ++i) multiply_packed(step + i);
    } while ((step += kStepsAtOnce) < end_step);
    add_parts();
  }
  if (whole == steps) return;
  clear_parts();
  multiply_packed(whole);
  add_parts();
}
#endif

void sum_chunk(int steps) {
#if HAS_F16 && !HAS_DOTS
  if (kPackedSteps > 0) sum_packed(steps);
#endif
  [[dont_unroll]] for (int step = first_step(); kPackedSteps == 0 && step < steps; ++step) multiply(step);
}

// The lane's run number `run`, of those from `first_run` on.
Sums run_of_sums(int pixel, int first_run, int run) {
  Sums found;
  [[unroll]] for (int j = 0; j < kRun; ++j) ELEMENT(found, j) = sums[pixel][run * kRun + j];
  return unshifted(found, input_sums[pixel], first_run + run);
}

void main() {
  read(p);
  find_tile();
  const int lane = int(gl_SubgroupInvocationID);
  int slice = int(gl_SubgroupID);
  const int first_run = take(slice, p.columns / kColumns) * kRuns;
  const int first_slot = take(slice, p.slots / (kPixels * kLanes)) * kPixels * kLanes + lane;
  [[unroll]] for (int i = 0; i < kPixels; ++i) {
    starts[i] = patch_offset(min(first_slot + i * kLanes, p.y.outputs * p.row_slots - 1)) + slice;
    [[unroll]] for (int j = 0; j < kColumns; ++j) sums[i][j] = 0;
    input_sums[i] = 0;
  }
  const int first_weight = (weight_block() * p.chunks * p.y.taps * p.x.taps * p.chunk + slice) * p.columns + first_run * kRun;
  [[unroll]] for (int i = 0; i < kLaneVectors; ++i) {
    next_weights[i] = 16 * uint(first_weight + min(i * kLanes + lane, kColumns - 1));
  }
  const int steps = p.y.taps * p.x.taps * quotient(p.chunk, p.slices);
  [[dont_unroll]] for (int step = own_thread(); step < steps && p.y.taps * p.x.taps > 1; step += kThreads) {
    int tap = step;
    const int vector = take(tap, quotient(p.chunk, p.slices)) * p.slices;
    step_offsets[step] = tap_offset(tap) + vector;
  }

  [[dont_unroll]] for (int chunk = 0;;) {
    fetch(chunk, 0);
    fill_patch(chunk);
    barrier();
    sum_chunk(steps);
    if (p.chunks == 1 || ++chunk == p.chunks) break;
    barrier();
  }

  // The other slices hand their sums to the first, which stores them.
  if (p.slices > 1) {
    barrier();
    [[unroll]] for (int i = 0; i < kPixels * kRuns; ++i) {
      const int row = (slice - 1) * p.slots + first_slot + i / kRuns * kLanes;
      if (slice > 0) share_sums(row, first_run + i % kRuns, run_of_sums(i / kRuns, first_run, i % kRuns));
    }
    barrier();
    if (slice > 0) return;
  }
  [[unroll]] for (int i = 0; i < kPixels * kRuns; ++i) {
    const int slot = first_slot + i / kRuns * kLanes, run = first_run + i % kRuns;
    const Output place = output_of(slot, run);
    if (!place.exists) continue;
    Sums total = plus(run_of_sums(i / kRuns, first_run, i % kRuns), start_of(run), 1);
    [[dont_unroll]] for (int other = 0; other + 1 < p.slices; ++other) total = plus(total, sums_at(other * p.slots + slot, run), 1);
    const Run result = biased(total, run);
    if (kPackedSteps > 0) watch_partial_sums(result);
    finish_run(p.conv, place.pixel, place.channel, place.count, result, load_residual(p.conv, place.pixel, place.channel, place.count));
  }
}
