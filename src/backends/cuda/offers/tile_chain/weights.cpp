#include "backends/cuda/offers/tile_chain/layers.hpp"

#include <cmath>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/half_weights.hpp"

namespace anyfer::cuda {
namespace {

/// The channel that a layer's product computes in a column.
int channel_in(const ChainShape& shape, int column) {
  const int columns = shape.columns();
  return column / columns * columns + channel_of_column(columns, column % columns);
}

/// The channel of a handed result at a depth of the next product.
int handed_channel(const ChainLayers& chain, const ChainShape& shape, int depth) {
  const int columns = shape.columns();
  return chain.is_bytes ? depth / columns * columns + channel_of_byte_depth(columns, depth % columns)
                        : channel_in(shape, depth);
}

/// For each depth of each step, its place in the filter of [input][tap] of an output channel, or -1 for a zero.
std::vector<int> depth_sources(const ChainLayers& chain, const ChainLayer& layer, int output) {
  const Conv& conv = *layer.conv;
  const int inputs = static_cast<int>(conv.weights.shape()[1]), width = static_cast<int>(conv.x.size);
  const int taps = static_cast<int>(conv.y.size) * width;
  const int group_shift = conv.groups > 1 ? output / kStepChannels * kStepChannels - output / inputs * inputs : 0;
  std::vector<int> places;
  for (const ChainSource& source : layer.sources) {
    const ChainTensor& tensor = chain.tensors[source.tensor];
    if (tensor.is_handed && chain.is_bytes) places.resize(round_up(places.size(), kColumnStepBytes), -1);
    for (int step = 0; step < layer.slices(source) * layer.shape.taps; ++step) {
      for (int depth = 0; depth < kStepChannels; ++depth) {
        const int tap = step % layer.shape.taps, along = step / layer.shape.taps * kStepChannels + depth;
        if (tensor.is_thin) {
          const int x = along / kChainThinChannels - static_cast<int>(layer.x.pad_begin - conv.x.pad_begin);
          const int input = along % kChainThinChannels;
          places.push_back(input < inputs && x >= 0 && x < width ? input * taps + tap * width + x : -1);
        } else {
          const int channel =
              tensor.is_handed ? handed_channel(chain, chain.layers[tensor.writer].shape, along) : along;
          const int input = source.first_input + channel + group_shift;
          places.push_back(channel < source.channels && input >= 0 && input < inputs ? input * taps + tap : -1);
        }
      }
    }
  }
  return places;
}

/// Into zeros.
template <class Element>
void pack_weights(const ChainLayers& chain, const ChainLayer& layer, float gain, Element* to) {
  constexpr int kInHalf = 2 / sizeof(Element), kDepth = kStepChannels * kInHalf;
  const Conv& conv = *layer.conv;
  const Tensor weights = conv.integer ? summed_weights(conv) : balanced_halves(conv.weights).converted(DType::f32);
  const int columns = layer.shape.columns(), step_size = columns * kDepth;
  std::vector<int> places = depth_sources(chain, layer, 0);
  for (int column = 0; column < layer.shape.channels; ++column) {
    const int output = channel_in(layer.shape, column);
    if (output >= conv.output_channels()) continue;
    if (conv.groups > 1) places = depth_sources(chain, layer, output);
    const float* filter = weights.values<float>().data() + output * (weights.count() / conv.output_channels());
    Element* part = to + column / columns * layer.products() * step_size;
    for (int at = 0; at < std::ssize(places); ++at) {
      const int place =
          at / kDepth * step_size + weight_place(column % columns, at % kDepth / kInHalf) * kInHalf + at % kInHalf;
      if (places[at] >= 0) part[place] = static_cast<Element>(gain * filter[places[at]]);
    }
  }
}

void pack_layer(const ChainLayers& chain, const ChainLayer& layer, std::byte* to) {
  const Conv& conv = *layer.conv;
  const int64_t outputs = conv.output_channels();
  auto* biases = reinterpret_cast<float*>(to + layer.products() * layer.shape.channels * kColumnStepBytes);
  if (!chain.is_bytes) {
    const float gain = conv.activation.kind == Activation::Kind::silu ? 0.5F : 1;
    pack_weights(chain, layer, gain, reinterpret_cast<Half*>(to));
    for (int64_t output = 0; output < outputs; ++output) biases[output] = gain * conv.bias.values<float>()[output];
    return;
  }
  pack_weights(chain, layer, 1, reinterpret_cast<int8_t*>(to));
  const Tensor table = requantisation_table(conv, 1, 0, true, {});
  for (int64_t output = 0; output < outputs; ++output) {
    biases[output] = std::fma(table.values<float>()[output], layer.form.table_gain, layer.form.table_offset);
    biases[layer.shape.channels + output] = table.values<float>()[outputs + output] * layer.form.table_gain;
  }
}

}  // namespace

int64_t chain_weight_bytes(const ChainLayer& layer) {
  return layer.conv
             ? layer.shape.channels * (int64_t{layer.products()} * kColumnStepBytes + (layer.conv->integer ? 8 : 4))
             : 0;
}

Tensor pack_chain_weights(const ChainLayers& chain) {
  Tensor packed({DType::u8, {chain.weight_bytes}});
  std::byte* to = packed.bytes().data();
  for (const ChainLayer& layer : chain.layers) {
    if (layer.conv) pack_layer(chain, layer, to);
    to += chain_weight_bytes(layer);
  }
  return packed;
}

}  // namespace anyfer::cuda
