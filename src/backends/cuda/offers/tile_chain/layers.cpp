#include "backends/cuda/offers/tile_chain/layers.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kThinStepPixels = kStepChannels / kChainThinChannels;
constexpr int64_t kWidestWindow = 15;

using Kind = ChainShape::Kind;

#define ANYFER_LIST(name, ...) {#name, __VA_ARGS__},
std::span<const CompiledChain> compiled_chains() {
  using namespace chain_patterns;
  static constexpr CompiledChain kAll[] = {ANYFER_TILE_CHAINS(ANYFER_LIST)};
  return kAll;
}
#undef ANYFER_LIST

using Refusal = const char*;  // Null if all is well.

bool is_plain(const Window& window) {
  return window.stride <= 2 && window.extent() <= kWidestWindow && window.pad_begin < window.extent() &&
         window.pad_end < window.extent();
}

/// Loads and pools move whole vectors, and convolutions runs of eight channels.
Refusal add_tensor(ChainLayers& chain, const Operand& operand, bool is_thin, bool moves_vectors) {
  const Shape& shape = operand.shape();
  if (std::max(shape[2], shape[3]) > kChainLongestSide) return "an image is too large";
  const bool has_vectors = chain.is_bytes ? operand.dtype == DType::u8 &&
                                                has_runs(operand.view, 1, moves_vectors ? kVectorBytes : kVectorHalves)
                                          : has_channel_vectors(operand);
  if (!is_thin && !has_vectors) return "the channels are not f16 or unsigned bytes in whole vectors";
  if (is_thin && ((operand.dtype != DType::f32 && operand.dtype != DType::f16) || shape[1] != 3 ||
                  !has_runs(operand.view, 3, kChainThinRun))) {
    return "the input is not three planes of floats, in aligned runs of four";
  }
  const int channels = is_thin ? kChainThinChannels : round_up(shape[1], kStepChannels);
  chain.tensors.push_back({.operand = &operand, .channels = channels, .is_thin = is_thin});
  return nullptr;
}

Refusal add_sources(const ChainLayers& chain, const Step& part, ChainLayer& layer) {
  int first_input = 0;
  for (size_t input = 0; input < part.pieces.size(); ++input) {
    for (const Piece& piece : part.pieces[input]) {
      const ChainSource source{piece.index + static_cast<int>(piece.is_input ? 0 : chain.region->inputs.size()),
                               static_cast<int>(piece.first_channel), static_cast<int>(piece.channels), first_input};
      first_input += source.channels;
      const ChainTensor& tensor = chain.tensors[source.tensor];
      // What fills up the last step must be a patch's padding, and not channels that may be anything.
      const bool is_whole = source.channels % kStepChannels == 0 ||
                            (source.first_channel % kStepChannels == 0 &&
                             source.first_channel + source.channels == tensor.operand->shape()[1]);
      if (!is_whole || source.first_channel * chain.element_bytes() % kVectorBytes != 0)
        return "it reads a slice that fills no step";
      if (tensor.is_thin && (input > 0 || !chain.layers.empty())) return "the first layer's input is read again";
      if (input > 0 && layer.residual) return "a residual is joined from pieces";
      if (input > 0) layer.residual = source;
      if (input == 0) layer.sources.push_back(source);
    }
  }
  return nullptr;
}

/// All of its shape but the slices, and as if nothing were handed.
Refusal find_shape(const ChainLayers& chain, ChainLayer& layer) {
  ChainShape& shape = layer.shape;
  const Conv* conv = layer.conv;
  shape = {.taps = static_cast<int>(layer.y.size * layer.x.size), .channels = chain.tensors[layer.result].channels};
  if (shape.taps > 1 && layer.sources.size() > 1) return "a window reads joined pieces";
  if (!conv) {
    shape.kind = Kind::max_pool;
    return layer.sources[0].tensor + 1 == layer.result ? nullptr : "a pool does not read the layer before it";
  }
  shape.activation = conv->activation.kind;
  shape.may_add = layer.residual.has_value();
  if (chain.is_bytes) {
    if (conv->integer->input.dtype != DType::u8) return "a layer reads signed bytes";
    layer.form = quick_form_of(*conv, {.is_vectorised = true});
    if (layer.form.kind != shape.form() || has_two_parts(*conv))
      return "a layer rounds more than once, or has weights beyond a byte, or an activation other than ReLU and SiLU";
  } else if (conv->residual == Residual::before_activation && shape.activation != Activation::Kind::none) {
    return "it adds a residual before its activation";
  }
  if (chain.tensors[layer.sources[0].tensor].is_thin) {
    if (layer.x.stride != 2 || layer.x.dilation != 1 || conv->groups > 1) return "a first layer needs a stride of 2";
    const int64_t margin = layer.x.pad_begin % 2;
    layer.x.pad_begin += margin;
    layer.x.size = round_up(layer.x.size + margin, kThinStepPixels);
    shape.kind = Kind::first, shape.taps = static_cast<int>(layer.y.size);
  } else if (conv->groups > 1) {
    // Its groups become blocks on the diagonal of each step.
    if (conv->input_channels() != conv->output_channels() || kStepChannels % conv->weights.shape()[1] != 0)
      return "the groups do not divide 16 channels";
    shape.kind = Kind::grouped;
  } else {
    shape.kind = shape.taps > 1 ? Kind::window : Kind::pixelwise;
  }
  return nullptr;
}

Refusal add_layer(ChainLayers& chain, const Step& part) {
  const auto* pool = part.as<Pool>();
  ChainLayer layer{.conv = part.as<Conv>(), .result = static_cast<int>(chain.tensors.size())};
  if (pool ? pool->kind != Pool::Kind::max : !layer.conv || layer.conv->integer.has_value() != chain.is_bytes)
    return "a step is no max pool, and no convolution of the first one's kind";
  layer.y = pool ? pool->y : layer.conv->y;
  layer.x = pool ? pool->x : layer.conv->x;
  if (!is_plain(layer.y) || !is_plain(layer.x)) return "a window, its stride or its padding is too large";
  if (const Refusal refusal = add_sources(chain, part, layer)) return refusal;
  if (const Refusal refusal = add_tensor(chain, part.output, false, pool != nullptr)) return refusal;
  if (const Refusal refusal = find_shape(chain, layer)) return refusal;
  for (const ChainSource& source : layer.sources) layer.shape.slices += layer.slices(source);
  layer.steps = layer.shape.slices * layer.shape.taps;
  chain.tensors.back().writer = static_cast<int>(chain.layers.size());
  chain.layers.push_back(std::move(layer));
  return nullptr;
}

/// Widens `reach` to what a reader with the reach `of_reader` needs. Fails if it has another scale already.
bool cover(Reach& reach, const Reach& of_reader, const Window& window) {
  const int stride = static_cast<int>(window.stride), padding = static_cast<int>(window.pad_begin);
  const Reach needed{of_reader.scale * stride, of_reader.before * stride + padding,
                     (of_reader.after - 1) * stride + static_cast<int>(window.extent()) - padding};
  if (reach.scale == 0) reach = needed;
  reach = {reach.scale, std::max(reach.before, needed.before), std::max(reach.after, needed.after)};
  return reach.scale == needed.scale;
}

Refusal add_reader(ChainLayers& chain, int index, const ChainSource& source, const Window& y, const Window& x) {
  const ChainLayer& layer = chain.layers[index];
  const ChainTensor& result = chain.tensors[layer.result];
  ChainTensor& tensor = chain.tensors[source.tensor];
  if (!cover(tensor.y, result.y, y) || !cover(tensor.x, result.x, x)) return "a tensor is read at two scales";
  if (tensor.last_reader == kChainNowhere) tensor.last_reader = tensor.main_reader = index;
  if (!chain.layers[tensor.last_reader].conv != !layer.conv) return "a pool and a convolution need different padding";
  if (chain.is_bytes && (y != Window{1, y.stride} || x != Window{1, x.stride})) {
    const int padding = layer.conv ? layer.conv->integer->input.zero_point : 0;
    if (tensor.padding.value_or(padding) != padding) return "two layers read a tensor with different zero points";
    tensor.padding = padding;
  }
  if (y.size * x.size >= chain.layers[tensor.main_reader].shape.taps) tensor.main_reader = index;
  tensor.is_paired &= x.stride == 2;
  return nullptr;
}

Refusal find_reaches(ChainLayers& chain) {
  chain.tensors.back().y = chain.tensors.back().x = {1};
  for (int index = static_cast<int>(chain.layers.size()) - 1; index >= 0; --index) {
    const ChainLayer& layer = chain.layers[index];
    for (const ChainSource& source : layer.sources) {
      if (const Refusal refusal = add_reader(chain, index, source, layer.y, layer.x)) return refusal;
    }
    if (const Refusal refusal = layer.residual ? add_reader(chain, index, *layer.residual, {}, {}) : nullptr)
      return refusal;
  }
  if (ChainTensor& first = chain.tensors[0]; first.is_thin)
    first.x.before = round_up(first.x.before, kChainThinRun), first.x.after = round_up(first.x.after, kChainThinRun);
  return nullptr;
}

/// Has a 1x1 layer take the result of the one before from registers, if nothing else reads that.
void hand_on(ChainLayers& chain, int index) {
  ChainLayer& layer = chain.layers[index];
  const int previous = layer.result - 1;
  ChainTensor& tensor = chain.tensors[previous];
  if (layer.shape.kind != Kind::pixelwise || !layer.conv->is_pixelwise() || !chain.layers[index - 1].conv ||
      tensor.last_reader != index || (layer.residual && layer.residual->tensor == previous) ||
      std::ranges::count(layer.sources, previous, &ChainSource::tensor) != 1) {
    return;
  }
  const auto source = std::ranges::find(layer.sources, previous, &ChainSource::tensor);
  if (source->channels != tensor.operand->shape()[1]) return;
  tensor.is_handed = true;
  layer.shape.kind = Kind::handed;
  layer.shape.slices -= layer.slices(*source);
  std::rotate(source, source + 1, layer.sources.end());
}

bool suits(const ChainPattern& pattern, const ChainLayers& chain) {
  for (int index = 0; index < std::ssize(chain.layers); ++index) {
    const ChainShape &found = chain.layers[index].shape, &wanted = pattern.shapes[index];
    const bool takes_any = wanted.kind == Kind::window && wanted.slices == kChainAnySlices;
    const auto is_silu = [](const ChainShape& shape) { return shape.activation == Activation::Kind::silu; };
    const bool activates_alike =
        chain.is_bytes ? is_silu(found) == is_silu(wanted) : found.activation == wanted.activation;
    if (found.kind != wanted.kind || found.taps != wanted.taps || (found.slices != wanted.slices && !takes_any) ||
        found.channels != wanted.channels || !activates_alike || found.may_add > wanted.may_add) {
      return false;
    }
  }
  if (pattern.is_bytes != chain.is_bytes || (chain.ending.exists() && !pattern.may_end_in_bytes)) return false;
  return !pattern.has(static_cast<int>(chain.layers.size())) && std::ssize(chain.inputs()) <= pattern.inputs;
}

Refusal describe(ChainLayers& chain) {
  const Step& region = *chain.region;
  if (region.parts.size() > kChainMaxStages) return "the chain is too long";
  if (region.output_parts.size() > 1) return "other steps read its result";
  const auto* first = region.parts[0].as<Conv>();
  chain.is_bytes = first && first->integer;
  for (const Operand& input : region.inputs) {
    if (const Refusal refusal =
            add_tensor(chain, input, chain.tensors.empty() && first && first->has_thin_input(), true))
      return refusal;
  }
  for (const Step& part : region.parts) {
    if (const Refusal refusal = add_layer(chain, part)) return refusal;
  }
  if (const Refusal refusal = find_reaches(chain)) return refusal;
  for (int index = 1; index < std::ssize(chain.layers); ++index) hand_on(chain, index);
  for (const ChainLayer& layer : chain.layers) chain.weight_bytes += chain_weight_bytes(layer);
  for (const CompiledChain& compiled : compiled_chains()) {
    if (suits(compiled.pattern, chain)) chain.compiled = &compiled;
  }
  return chain.compiled ? nullptr : "no chain is compiled for such layers, with their widths and activations";
}

}  // namespace

int ChainLayer::slices(const ChainSource& source) const {
  if (shape.kind == Kind::first) return static_cast<int>(x.size / kThinStepPixels);
  return !conv || shape.kind == Kind::grouped ? 1 : static_cast<int>(ceil_div(source.channels, kStepChannels));
}

int ChainLayer::products() const {
  const int loaded = shape.slices * shape.taps;
  return conv && conv->integer ? static_cast<int>(ceil_div(loaded, 2) + ceil_div(steps - loaded, 2)) : steps;
}

ChainLayers::ChainLayers(const Step& step, const Ending& end) : region(&step), ending(end) {
  if (const Refusal found = describe(*this)) refusal = found;
}

}  // namespace anyfer::cuda
