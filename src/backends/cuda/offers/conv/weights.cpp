#include "backends/cuda/offers/conv/weights.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/params/direct_conv.hpp"
#include "backends/cuda/params/stem.hpp"
#include "backends/half_weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

/// For each depth of each step, its place in a filter of [input][tap], or -1 for a zero.
std::vector<int> depth_sources(int inputs, int taps, Packing::Steps order, int channels) {
  const int slices = ceil_div(inputs, channels);
  const int step_taps = channels / kStemChannels;
  const int steps = order == Packing::Steps::stem ? ceil_div(taps, step_taps) : slices * taps;
  std::vector<int> sources;
  for (int step = 0; step < steps; ++step) {
    for (int depth = 0; depth < channels; ++depth) {
      int tap = step / slices, input = step % slices * channels + depth;
      if (order == Packing::Steps::by_slice) tap = step % taps, input = step / taps * channels + depth;
      if (order == Packing::Steps::stem && step_taps == kStemByteStepTaps) {
        tap = step * step_taps + depth / kStemChannels, input = depth % kStemChannels;
      } else if (order == Packing::Steps::stem) {
        tap = step * step_taps + stem_tap_of_depth(depth), input = stem_channel_of_depth(depth);
      }
      sources.push_back(tap < taps && input < inputs ? input * taps + tap : -1);
    }
  }
  return sources;
}

/// `parts` are [part][output][input][tap], with the bits of an Element.
template <class Element>
Tensor pack_parts(const Conv& conv, const Packing& packing, const Tensor& parts) {
  constexpr int kInHalf = sizeof(Half) / sizeof(Element);
  const int64_t inputs = conv.weights.shape()[1], taps = conv.y.size * conv.x.size, count = conv.weights.count();
  const int64_t outputs = conv.output_channels() / conv.groups, tiles = ceil_div(outputs, packing.tile_columns);
  const int depths = packing.steps == Packing::Steps::direct ? kDirectChannels : kStepChannels * kInHalf;
  const std::vector<int> sources = depth_sources(inputs, taps, packing.steps, depths);
  const int64_t steps = std::ssize(sources) / depths, step_size = packing.tile_columns * depths;
  const int64_t part_count = parts.count() / count;
  Tensor packed({parts.dtype(), {conv.groups * tiles, part_count * steps, step_size}});
  for (int64_t block = 0; block < conv.groups * tiles * part_count; ++block) {
    const int64_t tile = block / part_count;
    const Element* part = parts.values<Element>().data() + block % part_count * count;
    Element* to = packed.values<Element>().data() + block * steps * step_size;
    for (int column = 0; column < packing.tile_columns; ++column) {
      const int in_warp = column % packing.warp_columns;
      const int place_in_warp = channel_of_column(packing.warp_columns, in_warp);
      const int64_t output = tile % tiles * packing.tile_columns + column - in_warp +
                             (packing.is_paired ? paired_channel(packing.warp_columns, place_in_warp) : place_in_warp);
      if (output >= outputs) continue;
      const Element* filter = part + (tile / tiles * outputs + output) * inputs * taps;
      for (int depth = 0; depth < depths; ++depth) {
        const int place = packing.steps == Packing::Steps::direct
                              ? column * depths + depth
                              : weight_place(column, depth / kInHalf) * kInHalf + depth % kInHalf;
        for (int64_t step = 0; step < steps; ++step) {
          if (const int source = sources[step * depths + depth]; source >= 0)
            to[step * step_size + place] = filter[source];
        }
      }
    }
  }
  return packed;
}

}  // namespace

Packing packing_of(const ConvTiling& tiling, int tile_columns, int warp_columns) {
  return {tiling.taps == 1 ? Packing::Steps::by_tap : Packing::Steps::by_slice, tile_columns, warp_columns};
}

Tensor pack_weights(const Conv& conv, const Packing& packing) {
  if (conv.integer) return pack_parts<int8_t>(conv, packing, byte_parts(conv));
  return pack_parts<uint16_t>(conv, packing, balanced_halves(conv.weights));
}

Tensor pack_tail_weights(const Conv& conv, int columns, const Packing& packing) {
  const int64_t inputs = conv.input_channels(), depths = conv.integer ? round_up(columns, kColumnStepBytes) : columns;
  Conv permuted = conv;
  permuted.weights = Tensor({DType::f32, {conv.output_channels(), depths, 1, 1}});
  for (int64_t output = 0; output < conv.output_channels(); ++output) {
    for (int depth = 0; depth < depths; ++depth) {
      const int input = conv.integer ? channel_of_byte_depth(columns, depth) : channel_of_column(columns, depth);
      if (input >= 0 && input < inputs)
        permuted.weights.values<float>()[output * depths + depth] =
            conv.weights.values<float>()[output * inputs + input];
    }
  }
  return pack_weights(permuted, packing);
}

Tensor pack_bias(const Conv& conv, int tile_columns) {
  const int64_t outputs = conv.output_channels() / conv.groups;
  Tensor packed({DType::f32, {conv.groups, round_up(outputs, tile_columns)}});
  write_view(packed, View::row_major(packed.shape()).sliced(1, 0, outputs), conv.bias.reshaped({conv.groups, outputs}));
  return packed;
}

Tensor pack_table(const Conv& conv, const Packing& packing, const Borders& borders) {
  if (!conv.integer) return pack_bias(conv, packing.tile_columns);
  return requantisation_table(conv, packing.tile_columns, packing.is_paired ? packing.warp_columns : 0, true, borders);
}

Tensor pack_step_table(const Conv& conv, int tile_columns) {
  return conv.integer ? requantisation_table(conv, tile_columns, 0, false, {}) : pack_bias(conv, tile_columns);
}

std::shared_ptr<Buffer> stored_lookup(WeightStore& store, const Conv& conv) {
  const Tensor lookup = quick_lookup(conv);
  return lookup.count() > 0 ? store.plain(lookup) : nullptr;
}

ConvWeights::ConvWeights(WeightStore& store, const Conv& conv, const Packing& packing, const Borders& borders)
    : weights_(
          store.packed(conv.weights,
                       text("tiled {} {} {} {} {} {}", conv.groups, static_cast<int>(packing.steps),
                            packing.tile_columns, packing.warp_columns, conv.integer.has_value(), packing.is_paired),
                       [&] { return pack_weights(conv, packing); })),
      bias_(store.plain(pack_table(conv, packing, borders))),
      lookup_(stored_lookup(store, conv)) {}

}  // namespace anyfer::cuda
