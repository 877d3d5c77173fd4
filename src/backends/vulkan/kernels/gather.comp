#version 460

#include "common.glsl"
#include "scalars.glsl"

void main() {
  Indexing p;
  read(p);
  if (!is_below(thread_number(), p.loop.count)) return;
  const Index index = index_of(p.loop, thread_number());
  const int64_t wanted = load_bits(addresses.sources[1], kI64, offset_of(p.indices.strides, index));
  const int position = int(clamp(wanted < 0 ? wanted + p.extent : wanted, 0l, int64_t(p.extent - 1)));
  store_bits(addresses.target, p.target.dtype, offset_of(p.target.strides, index),
             load_bits(addresses.sources[0], p.target.dtype, offset_of(p.data.strides, index) + position * p.data.step));
}
