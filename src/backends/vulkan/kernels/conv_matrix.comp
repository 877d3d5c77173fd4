#version 460
// Convolution on cooperative matrices. A subgroup sums kDown by kAcross of them.
//
// Weights are [block][step][slice][matrix], and go from memory straight into registers, some steps ahead of their use.
// A matrix is stored as the lanes hold it (matrix_layout.comp), so that a lane's share is one or two vectors: coopMatLoad
// from an address fetches each element by itself on NVIDIA's driver.

#include "common.glsl"
#include "matrices.glsl"
#include "sums.glsl"

layout(constant_id = 8) const int kDown = 1;
layout(constant_id = 9) const int kAcross = 1;
layout(constant_id = 10) const int kStepsAhead = 1;   // It divides the steps of a chunk.
layout(constant_id = 11) const int kRunsToStore = 1;  // By one thread, at most.
layout(constant_id = 12) const int kLaneVectors = 1;  // Of a matrix of weights.

const int kStepVectors = kK / 8, kMatrixVectors = kN * kStepVectors;

uvec4 weights[kStepsAhead][kAcross][kLaneVectors];
Address first_weight;

void load_weights(int place, int step) {
  const Address start = advance(first_weight, uint(step * p.slices * p.columns * kStepVectors * 16));
  [[unroll]] for (int j = 0; j < kAcross; ++j) {
    [[unroll]] for (int i = 0; i < kLaneVectors; ++i) weights[place][j][i] = load_vector(start, j * kMatrixVectors + i, 16);
  }
}

Weights matrix_at(int place, int j) {
  Weights matrix = Weights(0);
  [[unroll]] for (int i = 0; i < 8 * kLaneVectors; ++i) matrix[i] = unpackFloat2x16(weights[place][j][i / 8][i / 2 % 4])[i % 2];
  return matrix;
}

void main() {
  read(p);
  find_tile();
  int slice = int(gl_SubgroupID);
  const int first_column = take(slice, p.columns / (kAcross * kN)) * kAcross * kN;
  const int first_slot = take(slice, p.slots / (kDown * kM)) * kDown * kM;
  const int tap_steps = quotient(p.chunk, kStepVectors * p.slices), steps = p.y.taps * p.x.taps * tap_steps;
  const int all_steps = p.chunks * steps, runs = p.columns / kRun;

  // All that comes from memory is asked for early, so that a small layer waits for it once.
  fetch(0, 0);
  const int own_vector = int(gl_SubgroupInvocationID) * kLaneVectors & kMatrixVectors - 1;  // Later lanes may repeat.
  first_weight = advance(addresses.weights[0],
                         16 * uint(((weight_block() * all_steps * p.slices + slice) * p.columns + first_column) * kStepVectors + own_vector));
  [[unroll]] for (int step = 0; step < kStepsAhead; ++step) load_weights(step, step);
  const int bias_at = kSharedVectors - p.columns / 4, scale_at = bias_at - p.columns / 4;
  const int own_column = column_of(0) + 4 * min(own_thread(), p.columns / 4 - 1);
  const uvec4 bias = load_vector(addresses.weights[1], own_column, 4);
  const uvec4 scale = kHasBytes ? load_vector(addresses.weights[1], kScales * row_width() + own_column, 4) : uvec4(0);
  const bool has_early_residual = p.conv.residual.is_vector != 0 && p.conv.residual.dtype == (kHasBytes ? kU8 : kF16);
  uvec4 residuals[kRunsToStore];
  [[unroll]] for (int i = 0; i < kRunsToStore; ++i) {
    int slot = i * kThreads + own_thread();
    const int run = take(slot, runs);
    const Output place = output_of(slot, run);
    residuals[i] = uvec4(0);
    const int offset = place.exists ? offset_in(p.conv.residual, place.pixel, place.channel) : 0;
    if (has_early_residual && !kHasBytes) residuals[i] = load_vector(addresses.sources[1], offset, 2);
    if (has_early_residual && kHasBytes) residuals[i].xy = InLong(advance(addresses.sources[1], uint(offset))).value;
  }

  Products sums[kDown][kAcross];
  int starts[kDown];
  [[unroll]] for (int i = 0; i < kDown; ++i) {
    starts[i] = patch_offset(first_slot + i * kM) + slice * kStepVectors;
    [[unroll]] for (int j = 0; j < kAcross; ++j) sums[i][j] = Products(0);
  }

  // NVIDIA's driver keeps a loop that runs once, unless its condition is a constant.
  [[dont_unroll]] for (int chunk = 0;;) {
    fill_patch(chunk);
    const bool is_last = p.chunks == 1 || chunk + 1 == p.chunks;
    if (!is_last) fetch(chunk + 1, 0);
    barrier();
    [[dont_unroll]] for (int first = 0;;) {
      const bool has_more = all_steps > kStepsAhead && chunk * steps + first + kStepsAhead < all_steps;
      [[unroll]] for (int step = 0; step < kStepsAhead; ++step) {
        int tap = first + step;
        const int vector = take(tap, tap_steps) * p.slices * kStepVectors, offset = tap_offset(tap) + vector;
        Weights matrices[kAcross];
        [[unroll]] for (int j = 0; j < kAcross; ++j) matrices[j] = matrix_at(step, j);
        [[unroll]] for (int i = 0; i < kDown; ++i) {
          Inputs inputs;
          coopMatLoad(inputs, tile, starts[i] + offset, p.pitch, gl_CooperativeMatrixLayoutRowMajor);
          [[unroll]] for (int j = 0; j < kAcross; ++j) sums[i][j] = coopMatMulAdd(inputs, matrices[j], sums[i][j]);
        }
        if (all_steps > kStepsAhead) load_weights(step, chunk * steps + first + step + (has_more ? kStepsAhead : 0));
      }
      first += kStepsAhead;
      if (steps == kStepsAhead || first == steps) break;
    }
    if (is_last) break;
    ++chunk;
    barrier();
  }

  if (own_thread() < p.columns / 4) tile[bias_at + own_thread()] = bias;
  if (own_thread() < p.columns / 4 && kHasBytes) tile[scale_at + own_thread()] = scale;
  barrier();
  [[unroll]] for (int i = 0; i < kDown; ++i) {
    [[unroll]] for (int j = 0; j < kAcross; ++j) {
      const int at = (slice * p.slots + first_slot + i * kM) * sum_pitch() + (first_column + j * kN) / 4;
      coopMatStore(sums[i][j], tile, at, sum_pitch(), gl_CooperativeMatrixLayoutRowMajor);
    }
  }
  barrier();

  [[unroll]] for (int i = 0; i < (kIsSpecialised ? kRunsToStore : ceil_div(p.slots * runs, kThreads)); ++i) {
    int slot = i * kThreads + own_thread();
    const int run = take(slot, runs);
    const Output place = output_of(slot, run);
    if (!place.exists || slot >= p.slots) continue;
    const Run biases = run_from_bits(tile[bias_at + 2 * run], tile[bias_at + 2 * run + 1]);
    Run total = kHasBytes ? run_of(0) : biases, residual = unpack_run(residuals[i]);
    [[unroll]] for (int part = 0; part < p.slices; ++part) total += sums_at(part * p.slots + slot, run);
    if (kHasBytes) {
      total = matrixCompMult(total, run_from_bits(tile[scale_at + 2 * run], tile[scale_at + 2 * run + 1])) + biases;
      residual = dequantised(p.conv.roundings.residual, Run(unpack_bytes(residuals[i].x, kU8), unpack_bytes(residuals[i].y, kU8)));
    }
    finish_run(p.conv, place.pixel, place.channel, place.count, total,
               has_early_residual ? residual : load_residual(p.conv, place.pixel, place.channel, place.count));
  }
}
