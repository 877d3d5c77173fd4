#include <algorithm>
#include <cmath>

#include "backends/cuda/offers/conv/choices.hpp"

namespace anyfer::cuda {

double estimate_us(const ConvChoice& choice, const Limits& limits) {
  const TiledConv& conv = choice.conv;
  const ConvTiling& tiling = conv.tiling;
  const double turns = conv.tiles_from(0), resident_blocks = ceil_div(choice.blocks(), limits.multiprocessors);
  const double rows = conv.rows, columns = choice.tile_columns();
  const double step_cycles = choice.is_wgmma ? rows / 64 * std::max(columns / 2, 16 + columns / 4)
                                             : std::max(rows * columns / 80, choice.row_warps * choice.column_warps * (choice.warp_rows + choice.warp_columns) / 3.0);
  const double products = tiling.steps * step_cycles;
  const double patches = 1.0 * tiling.phases * tiling.patch.count() * tiling.steps / tiling.taps * kColumnStepBytes;
  const double weights = tiling.steps * choice.step_bytes();
  const double loads = (patches + (choice.ring.has_resident_weights ? 0 : weights)) / (choice.is_wgmma ? 40 : 30);
  const double finishing = rows * columns / 12 + 100;
  const double latency = 800.0 * tiling.iterations / choice.ring.stages + 100.0 * tiling.iterations;
  const double serial = products + finishing + 200;
  const double busy = std::max({products + finishing / 2, loads}) * resident_blocks;
  const double cycles = loads + serial + latency + weights * resident_blocks / 150 + busy * (1 - 1 / resident_blocks) + (turns - 1) * std::max({busy, serial, latency});
  return 0.8 + cycles / 1750;
}

}  // namespace anyfer::cuda
