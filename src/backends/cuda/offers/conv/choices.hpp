#pragma once

#include <vector>

#include "backends/cuda/offers/conv/tiles.hpp"
#include "backends/cuda/offers/conv/weights.hpp"

namespace anyfer::cuda {

/// One way to run a convolution on conv_mma or conv_wgmma.
struct ConvChoice {
  bool is_wgmma = false;
  int warp_rows = 16, warp_columns = 0;
  int row_warps = 1, column_warps = 1, depth_warps = 1;
  TiledConv conv;
  Ring ring;
  int tail_columns = 0;  ///< Of a second convolution, in whole column tiles: see WgmmaTail.
  JoinedInput joined;
  bool is_holding = false;  ///< Whether it is one of ANYFER_HOLDING_WGMMA_CONVS.
  int shared_bytes = 0;
  double estimated_us = 0;

  int tile_columns() const { return warp_columns * column_warps; }
  int threads() const { return (row_warps * column_warps * depth_warps + int{is_wgmma}) * kWarpThreads; }
  int64_t blocks() const { return int64_t{conv.column_tiles.value} * conv.tile_stride.value; }
  int tail_steps() const { return ceil_div(warp_columns, conv.step_channels()); }  ///< For each column tile.
  int tail_bytes() const { return tail_columns * tail_steps() * kColumnStepBytes; }
  Packing packing() const {
    Packing packing = packing_of(conv.tiling, tile_columns(), warp_columns);
    packing.is_paired = QuickForm::is_paired(conv.integer.quick.kind);
    return packing;
  }
  bool holds_residual() const {
    return is_wgmma ? is_holding || wgmma_holds_residual(warp_columns, conv.element_bytes())
                    : mma_may_share_steps(warp_rows, warp_columns);
  }
  /// For a kernel of floats that wants memory at TiledConv::scales_at.
  void set_table_bytes(int bytes) { conv.table_columns = ceil_div(bytes, 8); }
  int step_bytes() const { return tile_columns() * kColumnStepBytes; }
};

using ConvChoices = std::vector<ConvChoice>;

struct WgmmaKernel {
  int columns, registers;
};

/// What a kernel needs to have its ring sized.
struct RingNeeds {
  int registers = 0;        ///< For each thread.
  int64_t patch_bytes = 0;  ///< For each stage.
  int64_t other_bytes = 0;  ///< Beside the ring and the tables of rows and tiles.
  int max_stages = 0;
};

/// Adds `base`, whose tiling and warps are set, with each ring and grid that is worth trying.
void add_with_rings(ConvChoices& choices, ConvChoice base, const RingNeeds& needs, const Limits& limits);

/// Places the ring, then any further weights, and then the tables.
SharedLayout lay_out_ring(TiledConv& conv, Ring& ring, int step_bytes, int tail_bytes = 0);

void add_mma_choices(ConvChoices& choices, const Step& step, const Ending& ending, const Limits& limits);
void add_wgmma_choices(ConvChoices& choices, const Step& step, const Ending& ending, const Limits& limits,
                       JoinedInput joined = {});
/// All the choices for kernels that are built on conv_wgmma, without groups. `admits` meets each before it has a ring,
/// and may give it a table.
ConvChoices hosted_wgmma_choices(const Step& step, std::span<const WgmmaKernel> kernels, Limits limits,
                                 const std::function<bool(ConvChoice&)>& admits);
/// `step` has the window and the input of a chain's first convolution, and the output and the epilogue of its second,
/// which has so many `outputs`.
void add_chain_choices(ConvChoices& choices, const Step& step, int outputs, const Ending& ending, const Limits& limits);
MmaConv mma_params(const ConvChoice& choice);
WgmmaConv wgmma_params(const ConvChoice& choice);

/// An axis of a tensor map, in elements. A copy takes every `spacing`th of a box.
struct MapAxis {
  int size = 1, stride = 0, box = 1, spacing = 1;
};

WgmmaJoin join_of(const ConvChoice& choice);
/// Those after the channels.
std::vector<MapAxis> joined_axes(const JoinedInput& joined, const ConvTiling& tiling);
// These need the image's address, and the driver.
void encode_input_map(WgmmaConv& params);
void encode_joined_map(JoinedWgmmaConv& params, const JoinedInput& joined, void* data);

double estimate_us(const ConvChoice& choice, const Limits& limits);
/// No estimate is lower for these warps and this tiling, with any chunk, ring or grid.
double least_us(ConvChoice choice, const Limits& limits);
/// Whether only the cheapest choice is wanted, and none with these warps and this tiling can be that.
bool is_hopeless(const ConvChoices& choices, const ConvChoice& base, const Limits& limits);
CostFormula cost_of(const ConvChoice& choice, const Limits& limits);

/// All the choices for a step, each with its estimate; or only the cheapest, if the limits say so.
ConvChoices conv_choices(const Step& step, const Limits& limits, const Ending& ending = {});
/// Of thousands of choices, the cheapest few, and the cheapest of every function.
ConvChoices shortlist_of(const ConvChoices& choices);
Offer offer_of(const ConvChoice& choice, const Limits& limits, std::function<Binder(WeightStore&)> prepare);

}  // namespace anyfer::cuda
