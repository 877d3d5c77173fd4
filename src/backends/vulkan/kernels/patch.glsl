// What the tiled convolutions share. A group loads its tile's input once, with the halo, and takes every tap from that
// patch. Later the same shared memory carries the sums to the threads that store them.
//
// The patch is [plane y][plane x][y][x][pitch] vectors. With a stride of s, plane k holds every s-th input from the k-th
// on, so that for any one tap neighbouring outputs read neighbouring pixels.
//
// An integer convolution has kHasBytes. Without the dot product it is the float one on whole numbers.

#include "epilogue.glsl"

layout(constant_id = 2) const int kSharedVectors = 1;
layout(constant_id = 3) const bool kIsHalf = false;  // Whether the patch and the weights are f16.
layout(constant_id = 4) const int kLoadsAtOnce = 1;  // By one thread, into the patch.
const int kVector = HAS_DOTS != 0 ? 16 : kIsHalf ? 8 : 4;  // Elements.
const int kFactors = kIsHalf ? 8 : 4;                      // Of a vector: its elements, or words of four bytes.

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
int row_width() { return p.conv.groups * p.column_tiles * p.columns; }
int column_of(int run) { return weight_block() * p.columns + run * kRun; }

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

// Finds element `depth` at an input pixel, where folded taps count as further channels. Padding does not exist.
bool locate(ivec3 at, int depth, out int offset) {
  const int channel = p.x.folded * p.y.folded == 1 ? depth : take(depth, p.conv.group_inputs);
  bool exists = p.conv.group_inputs == p.chunks * p.chunk * kVector || channel < p.conv.group_inputs;
  if (p.x.folded * p.y.folded > 1) {
    at.x += take(depth, p.x.folded) * p.conv.x.dilation;
    at.y += depth * p.conv.y.dilation;
    exists = depth < p.y.folded;
  }
  offset = offset_in(p.conv.source, at, group * p.conv.group_inputs + channel);
  return both(exists, is_inside(p.conv, at));
}

// What does not exist is read from the vector after the channels' rows, which stands for zeros. So no load waits on a
// branch, nothing waits on a load until it is stored, and a thread has many in flight.
Address source_or_zeros(ivec3 at, int depth, bool is_wanted) {
  int offset;
  const bool exists = locate(at, depth, offset);
  const Address zeros = advance(addresses.weights[1], 4 * uint((kHasBytes ? kChannelRows : 1) * row_width()));
  const Address source = advance(addresses.sources[0], uint(offset) * uint(kHasBytes ? 1 : 16 / kVector));
  return both(exists, is_wanted) ? source : zeros;
}

// As they are in memory, in the first kVector bytes.
uvec4 load_bytes(ivec3 at, int depth, bool is_wanted) {
  uvec4 words = uvec4(0);
  if (p.conv.source.is_vector == 0) {
    [[unroll]] for (int i = 0; i < (kIsSpecialised ? kVector : min(kVector, 2 * p.slots)); ++i) {
      int offset;
      uint byte = uint(int(p.conv.roundings.source.zero_point)) & 0xFF;
      const bool exists = locate(at, depth + i, offset);
      if (both(exists, is_wanted)) byte = load_byte(advance(addresses.sources[0], uint(offset)));
      words[i >> 2] |= byte << 8 * (i & 3);
    }
  } else if (kVector == 4) {
    words.x = InWord(source_or_zeros(at, depth, is_wanted)).value;
  } else if (kVector == 16 && p.has_wide_bytes != 0) {
    words = InVector(source_or_zeros(at, depth, is_wanted)).value;
  } else {
    words.xy = InLong(source_or_zeros(at, depth, is_wanted)).value;
    if (kVector == 16) words.zw = InLong(source_or_zeros(at, depth + 8, is_wanted)).value;
  }
  return words;
}

uvec4 load_depth(ivec3 at, int vector, bool is_wanted) {
  if (kHasBytes) return load_bytes(at, vector * kVector, is_wanted);
  if (p.conv.source.is_vector != 0) return InVector(source_or_zeros(at, vector * kVector, is_wanted)).value;
  Run run = run_of(0);
  [[unroll]] for (int i = 0; i < (kIsSpecialised ? kVector : min(kVector, p.slots)); ++i) {
    int offset;
    const bool exists = locate(at, vector * kVector + i, offset);
    if (both(exists, is_wanted)) ELEMENT(run, i) = load_float(addresses.sources[0], p.conv.source.dtype, offset);
  }
  return kIsHalf ? pack_run(run) : floatBitsToUint(run[0]);
}

// Two unsigned bytes less `zero_point`, as f16. In the lowest bits of 1024, a byte is that much more.
uint halves_of(uint bytes, float zero_point) {
  const uint pair = bytes & 0xFF | (bytes & 0xFF00) << 8 | 0x64006400u;
#if HAS_F16
  return packFloat2x16(unpackFloat2x16(pair) - float16_t(1024 + zero_point));
#else
  return packHalf2x16(unpackHalf2x16(pair) - (1024 + zero_point));
#endif
}

// What load_depth gave, in the patch's type. Bytes become signed for the dot product, or else floats that count their steps.
uvec4 for_patch(uvec4 loaded) {
  if (!kHasBytes) return loaded;
  const uint signs = p.conv.source.dtype == kI8 ? 0x80808080u : 0;
  if (HAS_DOTS != 0) return loaded ^ (signs ^ 0x80808080u);
  const uvec2 words = loaded.xy ^ signs;
  const float zero = -p.conv.roundings.source.fewest_steps;
  if (!kIsHalf) return floatBitsToUint(unpack_bytes(words.x, kU8) - zero);
  return uvec4(halves_of(words.x, zero), halves_of(words.x >> 16, zero), halves_of(words.y, zero), halves_of(words.y >> 16, zero));
}

// The patch is loaded in batches of kLoadsAtOnce vectors a thread. Where channels are contiguous, neighbouring threads
// take neighbouring vectors. Elsewhere a thread takes a pixel, so that the place of each element in it is a constant.
bool takes_pixels() { return p.conv.source.channel_stride != 1 || p.x.folded * p.y.folded > 1; }
int patch_pixels() { return p.y.planes * p.y.span * p.x.planes * p.x.span; }

int batch_count() {
  return takes_pixels() ? ceil_div(patch_pixels(), kThreads) * ceil_div(p.chunk, kLoadsAtOnce)
                        : ceil_div(patch_pixels() * p.chunk, kLoadsAtOnce * kThreads);
}

struct Load {
  ivec3 at;  // In the input.
  int vector, place;
  bool exists;
};

Load load_of(int batch, int number) {
  int pixel, vector;
  if (takes_pixels()) {
    vector = take(batch, ceil_div(p.chunk, kLoadsAtOnce)) * kLoadsAtOnce + number;
    pixel = batch * kThreads + own_thread();
  } else if (kThreads % p.chunk == 0) {
    pixel = own_thread();
    vector = take(pixel, p.chunk);
    pixel += (batch * kLoadsAtOnce + number) * (kThreads / p.chunk);
  } else {
    pixel = (batch * kLoadsAtOnce + number) * kThreads + own_thread();
    vector = take(pixel, p.chunk);
  }
  const bool exists = both(pixel < patch_pixels(), vector < p.chunk);
  const int plane_x = take(pixel, p.x.planes), x = p.y.planes * p.y.span == 1 ? pixel : take(pixel, p.x.span);
  const int plane_y = take(pixel, p.y.planes), y = p.y.planes * p.y.span == 1 ? 0 : pixel;
  return Load(tap_of(p.conv, corner + ivec3(x, y, 0), 0, 0) + ivec3(plane_x, plane_y, 0), vector,
              (((plane_y * p.x.planes + plane_x) * p.y.span + y) * p.x.span + x) * p.pitch + vector, exists);
}

uvec4 fetched[kLoadsAtOnce];

void fetch(int chunk, int batch) {
  [[unroll]] for (int i = 0; i < kLoadsAtOnce; ++i) {
    const Load load = load_of(batch, i);
    fetched[i] = load_depth(load.at, chunk * p.chunk + load.vector, load.exists);
  }
}

// The chunk's first batch has been fetched, early enough for other work to hide the wait.
void fill_patch(int chunk) {
  [[dont_unroll]] for (int batch = 0;;) {
    [[unroll]] for (int i = 0; i < kLoadsAtOnce; ++i) {
      const Load load = load_of(batch, i);
      if (load.exists) tile[load.place] = for_patch(fetched[i]);
    }
    if (batch_count() == 1 || ++batch == batch_count()) break;
    fetch(chunk, batch);
  }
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
