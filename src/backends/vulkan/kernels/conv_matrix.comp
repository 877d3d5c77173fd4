#version 460
// Convolution on cooperative matrices of kM x kN x kK, in f16 with f32 sums. A subgroup sums kDown by kAcross of them.
// Weights are [block][step][slice][column][kK], and go from memory straight into matrices, some steps ahead of their use.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

#include "common.glsl"
#include "patch.glsl"

layout(constant_id = 5) const int kM = 16;
layout(constant_id = 6) const int kN = 16;
layout(constant_id = 7) const int kK = 16;
layout(constant_id = 8) const int kDown = 1;
layout(constant_id = 9) const int kAcross = 1;
layout(constant_id = 10) const int kStepsAhead = 1;   // It divides the steps of a chunk.
layout(constant_id = 11) const int kRunsToStore = 1;  // By one thread, at most.

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>

layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Vectors { uvec4 at[]; };

const int kStepVectors = kK / 8;

Weights weights[kStepsAhead][kAcross];
int first_weight;

void load_weights(int place, int step) {
  [[unroll]] for (int j = 0; j < kAcross; ++j) {
    const uint offset = first_weight + (step * p.slices * p.columns + j * kN) * kStepVectors;
    coopMatLoad(weights[place][j], Vectors(addresses.weights[0]).at, offset, kStepVectors, gl_CooperativeMatrixLayoutColumnMajor);
  }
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
  first_weight = ((weight_block() * all_steps * p.slices + slice) * p.columns + first_column) * kStepVectors;
  [[unroll]] for (int step = 0; step < kStepsAhead; ++step) load_weights(step, step);
  const int bias_at = kSharedVectors - p.columns / 4;
  const uvec4 bias = load_vector(addresses.weights[1], weight_block() * p.columns + 4 * min(own_thread(), p.columns / 4 - 1), 4);
  const bool has_early_residual = p.conv.residual.is_vector != 0 && p.conv.residual.dtype == kF16;
  uvec4 residuals[kRunsToStore];
  [[unroll]] for (int i = 0; i < kRunsToStore; ++i) {
    int slot = i * kThreads + own_thread();
    const int run = take(slot, runs);
    const Output place = output_of(slot, run);
    residuals[i] = uvec4(0);
    if (has_early_residual) residuals[i] = load_vector(addresses.sources[1], place.exists ? offset_in(p.conv.residual, place.pixel, place.channel) : 0, 2);
  }

  Sums sums[kDown][kAcross];
  int starts[kDown];
  [[unroll]] for (int i = 0; i < kDown; ++i) {
    starts[i] = patch_offset(first_slot + i * kM) + slice * kStepVectors;
    [[unroll]] for (int j = 0; j < kAcross; ++j) sums[i][j] = Sums(0);
  }

  for (int chunk = 0; chunk < p.chunks; ++chunk) {
    if (chunk > 0) barrier();
    load_patch(chunk);
    barrier();
    for (int first = 0; first < steps; first += kStepsAhead) {
      [[unroll]] for (int step = 0; step < kStepsAhead; ++step) {
        int tap = first + step;
        const int vector = take(tap, tap_steps) * p.slices * kStepVectors, offset = tap_offset(tap) + vector;
        [[unroll]] for (int i = 0; i < kDown; ++i) {
          Inputs inputs;
          coopMatLoad(inputs, tile, starts[i] + offset, p.pitch, gl_CooperativeMatrixLayoutRowMajor);
          [[unroll]] for (int j = 0; j < kAcross; ++j) sums[i][j] = coopMatMulAdd(inputs, weights[step][j], sums[i][j]);
        }
        if (all_steps > kStepsAhead) load_weights(step, min(chunk * steps + first + step + kStepsAhead, all_steps - 1));
      }
    }
  }

  if (own_thread() < p.columns / 4) tile[bias_at + own_thread()] = bias;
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
    Run total = run_from_bits(tile[bias_at + 2 * run], tile[bias_at + 2 * run + 1]);
    [[unroll]] for (int part = 0; part < p.slices; ++part) total += sums_at(part * p.slots + slot, run);
    finish_run(p.conv, place.pixel, place.channel, place.count, total,
               has_early_residual ? unpack_run(residuals[i]) : load_residual(p.conv, place.pixel, place.channel, place.count));
  }
}
