#pragma once

#include <array>

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/tile_chain/layers.hpp"

namespace anyfer::cuda {

/// A tensor's pixels for one tile, and where they lie in a team's memory if they are kept. A vector of padding follows
/// each pixel of an even number of them, or each pair, and rows are padded too: any eight pixels that a reader takes in
/// a row are then in different banks.
struct ChainPatch {
  int height = 0, width = 0;
  int at = 0, row_bytes = 0, pixel_bytes = 0, padding_shift = 0;

  int pixels() const { return height * width; }
  int place(int y, int x) const { return at + y * row_bytes + x * pixel_bytes + (x >> padding_shift) * kVectorBytes; }
};

/// A tile, and the memory that a team needs for it.
struct ChainTiling {
  Pixel tile;
  Box tiles;
  std::array<ChainPatch, kChainMaxLoads + kChainMaxStages> patches;
  int team_bytes = 0;

  ChainTiling(const ChainLayers& chain, Pixel size);
};

/// A pattern's kernel on one generation.
struct ChainFunction {
  int item_rows, registers;

  bool is_wgmma() const { return item_rows == 64; }
  int unit_warps() const { return is_wgmma() ? 4 : 1; }
};

/// One way to run a chain.
struct ChainChoice {
  ChainTiling tiling;
  ChainFunction function;
  int team_warps = 0, teams = 0, blocks = 0;
  int neighbours = 1;  ///< The blocks that a multiprocessor holds at once.
  int shared_bytes = 0;
  double estimated_us = 0;
};

/// The bytes of the weights and the tables.
int64_t chain_constant_bytes(const ChainLayers& chain, const ChainTiling& tiling, int item_rows);
/// How many threads a row of the widest input takes. A team has no fewer.
int widest_load(const ChainLayers& chain, const ChainTiling& tiling);

/// The kernel's parameter, without addresses, and its tables.
struct ChainProgram {
  TileChain params;
  std::vector<int32_t> tables;
};

ChainProgram program_of(const ChainLayers& chain, const ChainChoice& choice);

double estimate_us(const ChainLayers& chain, const ChainChoice& choice, const Limits& limits);
CostFormula cost_of(const ChainLayers& chain, const ChainChoice& choice, const Limits& limits);

/// The most promising ways, of every size of team. There are none if the chain does not fit.
std::vector<ChainChoice> chain_choices(const ChainLayers& chain, const Limits& limits);

}  // namespace anyfer::cuda
