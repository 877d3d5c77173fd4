#include <algorithm>

#include "backends/cuda/offers/conv/tiles.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {

Offers offer_stem_conv(const Step& step, const Limits& limits) {
  const auto* op = step.as<Conv>();
  if (!op || !op->has_thin_input() || op->groups != 1 || step.precision != Precision::f16 || !limits.has_tensor_cores()) {
    return {};
  }
  Offers offers;
  for (int rows : {128, 256, 512}) {
    StemConv params{untiled_conv(step)};
    TiledConv& conv = params.conv;
    const std::optional<ConvTiling> tiling = best_tiling(conv, rows, Patching::unphased_halo, [](const ConvTiling& tried) {
      return tried.tile.width.value >= 16 || tried.tiles.width.value == 1;  // Planes are read along their rows.
    });
    if (!tiling) continue;
    const int column_tiles = ceil_div(conv.outputs, 64), columns = round_up(ceil_div(conv.outputs, column_tiles), 16);
    conv.tiling = *tiling;
    conv.rows = rows;
    conv.column_tiles = Divisor::of(column_tiles);
    conv.tile_stride = Divisor::of(tiling->tiles.count());
    params.steps = ceil_div(tiling->taps, kStemStepTaps);
    SharedLayout layout;
    layout.add_tables(conv);
    params.tap_places_at = layout.add(params.steps * kStemStepTaps * sizeof(int));
    params.patch_at = layout.add(tiling->patch.count() * sizeof(Half[kStemChannels]));
    if (layout.bytes() > limits.shared_bytes) continue;

    const int64_t blocks = int64_t{column_tiles} * tiling->tiles.count();
    const double unfilled = std::max(1.0, 2.0 * limits.multiprocessors / blocks);
    const auto prepare = [=](WeightStore& store) -> Binder {
      return [=, weights = ConvWeights(store, *op, {Packing::Steps::stem, columns, columns})](const Bindings& bindings) {
        StemConv bound = params;
        weights.bind(bound.conv, bindings);
        return bytes_of(bound);
      };
    };
    offers.push_back({{"conv_stem", text("conv_stem_{}", columns), blocks, kStemThreads, static_cast<int>(layout.bytes())},
                      text(" {}x{}", tiling->tile.height.value, tiling->tile.width.value),
                      streaming_us(step, (rows == 256 ? 0.8 : 0.7) / unfilled),
                      prepare});
  }
  return offers;
}

}  // namespace anyfer::cuda
