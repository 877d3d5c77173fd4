#version 460
// Depthwise convolution and pooling, as one group of all the channels. Neighbouring threads take neighbouring channels,
// and the cache serves the overlap between windows. Weights are f32 [tap][channel].

#include "common.glsl"
#include "epilogue.glsl"

Sliding p;
ivec3 pixel;
int channel;
Run result;
int inside = 0;

void add_tap(int x, int y) {
  const ivec3 at = tap_of(p, pixel, x, y);
  const bool is_real = is_inside(p, at);
  Run run = load_channels(addresses.sources[0], p.source, is_real ? at : ivec3(0), channel, p.group_outputs - channel);
  if (!is_real) run = run_of(p.pooling == 1 ? -INFINITY : 0);
  if (p.pooling == 0) {
    const int row = (y * p.x.size + x) * ceil_div(p.group_outputs, kRun) * kRun;
    run = matrixCompMult(run, load_constants(addresses.weights[0], row + channel));
  }
  result = p.pooling == 1 ? Run(max(result[0], run[0]), max(result[1], run[1])) : result + run;
  inside += int(is_real);
}

void main() {
  read(p);
  int group;
  if (!find_run(p, pixel, group, channel)) return;
  const int count = p.group_outputs - channel;
  result = p.pooling == 0 ? load_constants(addresses.weights[1], channel) : run_of(p.pooling == 1 ? -INFINITY : 0);
  // Small windows are unrolled, so that their loads are in flight together.
  const int rows_at_once = kIsSpecialised && p.y.size <= 5 && p.x.size <= 5 ? p.y.size : 1;
  const int columns_at_once = kIsSpecialised && p.x.size <= 9 ? p.x.size : 1;
  for (int top = 0; top < p.y.size; top += rows_at_once) {
    for (int left = 0; left < p.x.size; left += columns_at_once) {
      [[unroll]] for (int y = 0; y < rows_at_once; ++y) {
        [[unroll]] for (int x = 0; x < columns_at_once; ++x) add_tap(left + x, top + y);
      }
    }
  }
  if (p.pooling == 2) result /= max(inside, 1);
  finish_run(p, pixel, channel, count, result, load_residual(p, pixel, channel, count));
}
