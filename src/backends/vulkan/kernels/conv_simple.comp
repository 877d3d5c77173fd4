#version 460
// Any convolution, with no shared memory and no tiles: the one to fall back on. Weights are f32
// [group][tap][input][output].

#include "common.glsl"
#include "epilogue.glsl"

void main() {
  Sliding p;
  read(p);
  ivec3 pixel;
  int group, first;
  if (!find_run(p, 1, pixel, group, first)) return;
  const int padded_outputs = ceil_div(p.group_outputs, kRun) * kRun, taps = p.y.size * p.x.size;
  Run sums = load_constants(addresses.weights[1], group * padded_outputs + first);
  ivec4 whole_sums[2] = ivec4[](ivec4(0), ivec4(0));
  for (int tap = 0; tap < taps; ++tap) {
    int y = tap;
    const int x = take(y, p.x.size);
    const ivec3 at = tap_of(p, pixel, x, y);
    if (!is_inside(p, at)) continue;
    for (int i = 0; i < p.group_inputs; ++i) {
      const float value = load_float(addresses.sources[0], p.source.dtype, offset_in(p.source, at, group * p.group_inputs + i));
      const Run weights = load_constants(addresses.weights[0], ((group * taps + tap) * p.group_inputs + i) * padded_outputs + first);
      sums += value * weights;
      [[unroll]] for (int j = 0; j < 2 && kHasBytes; ++j) whole_sums[j] += ivec4((value - p.roundings.source.zero_point) * weights[j]);
    }
  }
  if (kHasBytes) sums = scaled_and_biased(Run(whole_sums[0], whole_sums[1]), p.groups * padded_outputs, group * padded_outputs + first);
  const int channel = group * p.group_outputs + first, count = p.group_outputs - first;
  finish_run(p, pixel, channel, count, sums, load_residual(p, pixel, channel, count));
}
