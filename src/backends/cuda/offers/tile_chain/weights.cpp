#include "backends/cuda/offers/tile_chain/layers.hpp"

namespace anyfer::cuda {
namespace {

/// The channel that a layer's product computes in a column.
int channel_in(const ChainShape& shape, int column) {
  const int columns = shape.columns();
  return column / columns * columns + channel_of_column(columns, column % columns);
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
    for (int step = 0; step < layer.slices(source) * layer.shape.taps; ++step) {
      for (int depth = 0; depth < kStepChannels; ++depth) {
        const int tap = step % layer.shape.taps, along = step / layer.shape.taps * kStepChannels + depth;
        if (tensor.is_thin) {
          const int x = along / kChainThinChannels - static_cast<int>(layer.x.pad_begin - conv.x.pad_begin);
          const int input = along % kChainThinChannels;
          places.push_back(input < inputs && x >= 0 && x < width ? input * taps + tap * width + x : -1);
        } else {
          const int channel = tensor.is_handed ? channel_in(chain.layers[tensor.writer].shape, along) : along;
          const int input = source.first_input + channel + group_shift;
          places.push_back(channel < source.channels && input >= 0 && input < inputs ? input * taps + tap : -1);
        }
      }
    }
  }
  return places;
}

/// Into zeros.
void pack_layer(const ChainLayers& chain, const ChainLayer& layer, Half* weights) {
  const Conv& conv = *layer.conv;
  const int columns = layer.shape.columns(), step_size = columns * kStepChannels;
  const float gain = conv.activation.kind == Activation::Kind::silu ? 0.5F : 1;
  auto* biases = reinterpret_cast<float*>(weights + layer.steps * layer.shape.channels * kStepChannels);
  std::vector<int> places = depth_sources(chain, layer, 0);
  for (int column = 0; column < layer.shape.channels; ++column) {
    const int output = channel_in(layer.shape, column);
    if (output >= conv.output_channels()) continue;
    if (conv.groups > 1) places = depth_sources(chain, layer, output);
    const float* filter =
        conv.weights.values<float>().data() + output * (conv.weights.count() / conv.output_channels());
    Half* part = weights + column / columns * layer.steps * step_size;
    for (int at = 0; at < std::ssize(places); ++at) {
      const int place = at / kStepChannels * step_size + weight_place(column % columns, at % kStepChannels);
      if (places[at] >= 0) part[place] = static_cast<Half>(gain * filter[places[at]]);
    }
    biases[output] = gain * conv.bias.values<float>()[output];
  }
}

}  // namespace

int64_t chain_weight_bytes(const ChainLayer& layer) {
  return layer.conv ? layer.shape.channels * (int64_t{layer.steps} * kColumnStepBytes + 4) : 0;
}

Tensor pack_chain_weights(const ChainLayers& chain) {
  Tensor packed({DType::u8, {chain.weight_bytes}});
  std::byte* to = packed.bytes().data();
  for (const ChainLayer& layer : chain.layers) {
    if (layer.conv) pack_layer(chain, layer, reinterpret_cast<Half*>(to));
    to += chain_weight_bytes(layer);
  }
  return packed;
}

}  // namespace anyfer::cuda
