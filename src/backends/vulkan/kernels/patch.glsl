// What the tiled convolutions share. A group loads its tile's input once, with the halo, and takes every tap from that
// patch. Later the same shared memory carries the sums to the threads that store them.
//
// The patch is [plane y][plane x][y][x][pitch] vectors. With a stride of s, plane k holds every s-th input from the k-th
// on, so that for any one tap neighbouring outputs read neighbouring pixels.

#include "epilogue.glsl"

layout(constant_id = 2) const int kSharedVectors = 1;
layout(constant_id = 3) const bool kIsHalf = false;  // Whether the patch and the weights are f16.
layout(constant_id = 4) const int kLoadsAtOnce = 1;  // By one thread, into the patch.
const int kVector = kIsHalf ? 8 : 4;                 // Elements.

shared uvec4 tile[kSharedVectors];

TiledConv p;
ivec3 corner;  // The tile's first output pixel.
int group, column_tile;

// The tiles that share a patch are neighbours, so that it is still in the cache.
void find_tile() {
  int rest = own_group();
  column_tile = take(rest, p.column_tiles);
  group = take(rest, p.conv.groups);
  corner.x = take(rest, p.x.tiles) * p.x.outputs;
  corner.y = take(rest, p.y.tiles) * p.y.outputs;
  corner.z = rest;
}

// Numbers the blocks of packed weights and of biases.
int weight_block() { return group * p.column_tiles + column_tile; }

// Where in the patch the first tap of a slot is.
int patch_offset(int slot) {
  const int x = take(slot, p.row_slots);
  return (slot * p.x.span + x) * p.pitch;
}

// From there to another tap.
int tap_offset(int tap) {
  int x = take(tap, p.x.taps) * p.conv.x.dilation, y = tap * p.conv.y.dilation;
  const int plane_x = take(x, p.conv.x.stride), plane_y = take(y, p.conv.y.stride);
  return (((plane_y * p.x.planes + plane_x) * p.y.span + y) * p.x.span + x) * p.pitch;
}

// The offset of element `depth` at an input pixel, where folded taps count as further channels. -1 stands for a zero.
int source_offset(ivec3 at, int depth) {
  const int channel = p.x.folded * p.y.folded == 1 ? depth : take(depth, p.conv.group_inputs);
  bool exists = channel < p.conv.group_inputs;
  if (p.x.folded * p.y.folded > 1) {
    at.x += take(depth, p.x.folded) * p.conv.x.dilation;
    at.y += depth * p.conv.y.dilation;
    exists = depth < p.y.folded;
  }
  return exists && is_inside(p.conv, at) ? offset_in(p.conv.source, at, group * p.conv.group_inputs + channel) : -1;
}

// No load waits on a branch, so that a thread has many in flight.
uvec4 load_depth(ivec3 at, int vector) {
  if (p.conv.source.is_vector != 0) {
    const int offset = source_offset(at, vector * kVector);
    const uvec4 words = load_vector(addresses.sources[0], max(offset, 0), 16 / kVector);
    return offset < 0 ? uvec4(0) : words;
  }
  Run run = run_of(0);
  [[unroll]] for (int i = 0; i < (kIsSpecialised ? kVector : min(kVector, p.slots)); ++i) {
    const int offset = source_offset(at, vector * kVector + i);
    const float value = load_float(addresses.sources[0], p.conv.source.dtype, max(offset, 0));
    ELEMENT(run, i) = offset < 0 ? 0 : value;
  }
  return kIsHalf ? pack_run(run) : floatBitsToUint(run[0]);
}

void load_patch(int chunk) {
  const int pixels = p.y.planes * p.y.span * p.x.planes * p.x.span, count = pixels * p.chunk;
  for (int first = 0; first < count; first += kLoadsAtOnce * kThreads) {
    uvec4 vectors[kLoadsAtOnce];
    int places[kLoadsAtOnce];
    [[unroll]] for (int i = 0; i < kLoadsAtOnce; ++i) {
      // Neighbouring threads follow the input's contiguous axis. Those beyond the end repeat the last load.
      int pixel = min(first + i * kThreads + own_thread(), count - 1), vector = pixel;
      if (p.conv.source.channel_stride == 1) {
        vector = take(pixel, p.chunk);
      } else {
        pixel = take(vector, pixels);
      }
      const int plane_x = take(pixel, p.x.planes), x = take(pixel, p.x.span);
      const int plane_y = take(pixel, p.y.planes), y = pixel;
      vectors[i] = load_depth(tap_of(p.conv, corner + ivec3(x, y, 0), 0, 0) + ivec3(plane_x, plane_y, 0), chunk * p.chunk + vector);
      places[i] = (((plane_y * p.x.planes + plane_x) * p.y.span + y) * p.x.span + x) * p.pitch + vector;
    }
    [[unroll]] for (int i = 0; i < kLoadsAtOnce; ++i) {
      if (first + i * kThreads + own_thread() < count) tile[places[i]] = vectors[i];
    }
  }
}

// The sums pass through shared memory as [slice][slot][sum_pitch()] vectors of f32.
int sum_pitch() { return p.columns / 4 + 1; }

Run sums_at(int row, int run) {
  const int at = row * sum_pitch() + 2 * run;
  return run_from_bits(tile[at], tile[at + 1]);
}

// A run of channels of an output pixel.
struct Output {
  ivec3 pixel;
  int channel, count;
  bool exists;
};

Output output_at(int x, int y, int run) {
  const ivec3 pixel = corner + ivec3(x, y, 0);
  const int first = column_tile * p.columns + run * kRun, count = p.conv.group_outputs - first;
  return Output(pixel, group * p.conv.group_outputs + first, count,
                x < p.x.outputs && y < p.y.outputs && pixel.x < p.conv.x.outputs && pixel.y < p.conv.y.outputs && count > 0);
}

Output output_of(int slot, int run) {
  const int x = take(slot, p.row_slots);
  return output_at(x, slot, run);
}

Run load_bias(int run) { return load_constants(addresses.weights[1], weight_block() * p.columns + run * kRun); }
