#pragma once

// What a region is to the kernel of params/tile_chain.hpp, whatever its tile.

#include "backends/cuda/params/tile_chain.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

/// What a tile needs of a tensor along one axis: `scale` pixels for each of its own, and a halo on each side.
struct Reach {
  int scale = 0, before = 0, after = 0;

  int length(int tile) const { return before + tile * scale + after; }
};

/// An input of the region, or a layer's result.
struct ChainTensor {
  const Operand* operand = nullptr;
  int channels = 0;  ///< With the zeros that fill them up to a step.
  Reach y, x;
  int writer = kChainNowhere, last_reader = kChainNowhere;
  int main_reader = kChainNowhere;  ///< Has the most taps, so the rows are padded to suit it.
  std::optional<int> padding;       ///< Of bytes, if a window reads them.
  bool is_thin = false;
  bool is_paired = true;   ///< Whether all its readers have a stride of 2.
  bool is_handed = false;  ///< To the next layer, which alone reads it.

  bool is_kept() const { return last_reader != kChainNowhere && !is_handed; }
};

/// Some channels of a tensor.
struct ChainSource {
  int tensor = 0, first_channel = 0, channels = 0;
  int first_input = 0;  ///< Among its reader's input channels.
};

struct ChainLayer {
  const Conv* conv = nullptr;  ///< Null for a max pool.
  /// A first layer's `x` starts at an even pixel, and covers whole steps.
  Window y, x;
  int result = 0;
  std::vector<ChainSource> sources;  ///< In the order of the steps, so one that is handed is the last.
  std::optional<ChainSource> residual;
  ChainShape shape;
  int steps = 0;  ///< Numbered by source, then slice, then tap.
  QuickForm form;

  /// The steps that the tensor cores take. Those of bytes take two, and what is handed begins one.
  int products() const;
  int slices(const ChainSource& source) const;
};

/// The kernels that are compiled for a pattern.
struct CompiledChain {
  const char* name;
  ChainPattern pattern;
  int wgmma_registers, mma_rows, mma_registers;
};

/// It refers to the region's step.
struct ChainLayers {
  const Step* region = nullptr;
  Ending ending;
  bool is_bytes = false;
  std::vector<ChainTensor> tensors;  ///< The inputs come first.
  std::vector<ChainLayer> layers;
  const CompiledChain* compiled = nullptr;
  int64_t weight_bytes = 0;  ///< With the biases.
  std::string refusal;       ///< If it is not empty, the rest means nothing.

  explicit ChainLayers(const Step& step, const Ending& end = {});

  int element_bytes() const { return is_bytes ? 1 : 2; }
  std::span<const ChainTensor> inputs() const { return std::span(tensors).first(region->inputs.size()); }
};

/// Each layer has its weights and then its biases.
Tensor pack_chain_weights(const ChainLayers& chain);
int64_t chain_weight_bytes(const ChainLayer& layer);

}  // namespace anyfer::cuda
