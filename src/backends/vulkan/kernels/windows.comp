#version 460
// Depthwise convolution and pooling, as one group of all the channels. Neighbouring threads take neighbouring channels.
// A thread makes kPixels neighbouring outputs, which share their weights and, where the window is unrolled, the loads of
// the inputs that they have in common. Weights are f32 [tap][channel].

#include "common.glsl"
#include "epilogue.glsl"

layout(constant_id = 2) const int kPixels = 1;
// The part of the window that is unrolled, so that its loads are in flight together. Each divides the window's side.
layout(constant_id = 3) const int kRowsAtOnce = 1;
layout(constant_id = 4) const int kColumnsAtOnce = 1;

const int kConvolution = 0, kMaximum = 1, kMean = 2;

Sliding p;
int channel, count;
Run results[kPixels];
int inside[kPixels];

// Its few products are summed as floats, which hold them exactly.
bool is_integer() { return applies(p.roundings.source); }

#if HAS_F16
// A maximum of f16 needs no wider type.
f16vec2 largest[kPixels][4];
bool is_packed() { return p.pooling == kMaximum && p.source.dtype == kF16 && p.source.is_vector != 0; }
#endif

void add_input(int i, ivec3 at, Run weights) {
  const bool is_real = is_inside(p, at);
  const int offset = is_real ? offset_in(p.source, at, channel) : 0;
#if HAS_F16
  if (is_packed()) {
    const uvec4 words = load_vector(addresses.sources[0], offset, 2);
    [[unroll]] for (int j = 0; j < 4; ++j) largest[i][j] = max(largest[i][j], unpackFloat2x16(is_real ? words[j] : 0xFC00FC00u));
    return;
  }
#endif
  Run run;
  if (p.source.dtype == kF16 && p.source.is_vector != 0) {
    const uvec4 words = load_vector(addresses.sources[0], offset, 2);
    run = unpack_run(is_real ? words : uvec4(p.pooling == kMaximum ? 0xFC00FC00u : 0));
  } else {
    run = load_run(addresses.sources[0], p.source.dtype, offset, p.source.channel_stride, count, p.source.is_vector);
    if (is_integer()) run -= p.roundings.source.zero_point;
    if (!is_real) run = run_of(p.pooling == kMaximum ? -INFINITY : 0);
  }
  [[unroll]] for (int j = 0; j < 2; ++j) {
    results[i][j] = p.pooling == kMaximum ? max(results[i][j], run[j]) : fma(run[j], weights[j], results[i][j]);
  }
  inside[i] += int(is_real);
}

void main() {
  read(p);
  ivec3 pixel;
  int group;
  if (!find_run(p, kPixels, pixel, group, channel)) return;
  count = p.group_outputs - channel;
  const ivec3 first = tap_of(p, pixel, 0, 0);
  [[unroll]] for (int i = 0; i < kPixels; ++i) {
    results[i] = p.pooling == kConvolution && !is_integer() ? load_constants(addresses.weights[1], channel) : run_of(p.pooling == kMaximum ? -INFINITY : 0);
    inside[i] = 0;
#if HAS_F16
    [[unroll]] for (int j = 0; j < 4; ++j) largest[i][j] = f16vec2(-INFINITY);
#endif
  }

  [[dont_unroll]] for (int top = 0; top < p.y.size; top += kRowsAtOnce) {
    [[dont_unroll]] for (int left = 0; left < p.x.size; left += kColumnsAtOnce) {
      [[unroll]] for (int tap = 0; tap < kRowsAtOnce * kColumnsAtOnce; ++tap) {
        const int x = (p.x.size == kColumnsAtOnce ? 0 : left) + tap % kColumnsAtOnce;
        const int y = (p.y.size == kRowsAtOnce ? 0 : top) + tap / kColumnsAtOnce;
        Run weights = run_of(1);
        if (p.pooling == kConvolution)
          weights = load_constants(addresses.weights[0], (y * p.x.size + x) * ceil_div(p.group_outputs, kRun) * kRun + channel);
        [[unroll]] for (int i = 0; i < kPixels; ++i) {
          add_input(i, first + ivec3(i * p.x.stride + x * p.x.dilation, y * p.y.dilation, 0), weights);
        }
      }
    }
  }

  [[unroll]] for (int i = 0; i < kPixels; ++i) {
    const ivec3 at = pixel + ivec3(i, 0, 0);
#if HAS_F16
    if (is_packed()) results[i] = Run(vec2(largest[i][0]), vec2(largest[i][1]), vec2(largest[i][2]), vec2(largest[i][3]));
#endif
    if (is_integer()) results[i] = scaled_and_biased(results[i], ceil_div(p.group_outputs, kRun) * kRun, channel);
    if (p.pooling == kMean) results[i] /= max(inside[i], 1);
    if (at.x < p.x.outputs) finish_run(p, at, channel, count, results[i], load_residual(p, at, channel, count));
  }
}
