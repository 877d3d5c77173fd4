#include <algorithm>

#include "backends/cuda/offers/conv/tiles.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

/// Planes are read along their rows, so tiles are wide.
bool is_wide(const ConvTiling& tiling) {
  const int width = tiling.tile.width.value;
  return tiling.tiles.width.value == 1 || (width >= 16 && width % kStemRun == 0);
}

/// Widens the patch to whole runs, if the input has them.
void align_patch(StemConv& params, const View& view) {
  const Image& input = params.conv.input;
  ConvTiling& tiling = params.conv.tiling;
  params.has_runs = has_runs(view, 3, kStemRun) && input.strides.x == 1 && input.size.x % kStemRun == 0;
  if (!params.has_runs) return;
  params.margin = round_up(-tiling.sliding.start.x, kStemRun) + tiling.sliding.start.x;
  Pixel runs = tiling.patch.size();
  runs.x = ceil_div(params.margin + runs.x, kStemRun);
  params.runs = Box::of(runs);
  tiling.patch = Box::of(runs * Pixel{1, 1, kStemRun});
}

std::optional<Offer> stem_offer(const Step& step, int rows, const Limits& limits) {
  StemConv params{untiled_conv(step)};
  TiledConv& conv = params.conv;
  const std::optional<ConvTiling> tiling = best_tiling(conv, rows, Patching::unphased_halo, is_wide);
  if (!tiling) return std::nullopt;
  const int column_tiles = ceil_div(conv.outputs, 64), columns = round_up(ceil_div(conv.outputs, column_tiles), 16);
  conv.tiling = *tiling;
  conv.rows = rows;
  conv.column_tiles = Divisor::of(column_tiles);
  conv.tile_stride = Divisor::of(tiling->tiles.count());
  params.steps = ceil_div(tiling->taps, kStemStepTaps);
  align_patch(params, step.inputs[0].view);

  SharedLayout layout;
  layout.add_tables(conv);
  params.tap_places_at = layout.add(params.steps * kStemStepTaps * sizeof(int));
  params.weights_at = layout.add(int64_t{params.steps} * columns * kColumnStepBytes);
  params.patch_at = layout.add(conv.tiling.patch.count() * sizeof(Half[kStemChannels]));
  if (layout.bytes() > limits.shared_bytes) return std::nullopt;

  const int64_t blocks = int64_t{column_tiles} * tiling->tiles.count();
  const double unfilled = std::max(1.0, 2.0 * limits.multiprocessors / blocks);
  const auto prepare = [=, op = step.as<Conv>()](WeightStore& store) -> Binder {
    return [=, weights = ConvWeights(store, *op, {Packing::Steps::stem, columns, columns})](const Bindings& bindings) {
      StemConv bound = params;
      weights.bind(bound.conv, bindings);
      return bytes_of(bound);
    };
  };
  return Offer{{"conv_stem", text("conv_stem_{}", columns), blocks, kStemThreads, static_cast<int>(layout.bytes())},
               text(" tile={}x{}x{}", tiling->tile.images, tiling->tile.height.value, tiling->tile.width.value),
               streaming_us(step, (rows == 256 ? 0.8 : 0.7) / unfilled),
               prepare};
}

}  // namespace

Offers offer_stem_conv(const Step& step, const Limits& limits) {
  const auto* op = step.as<Conv>();
  if (!op || !op->has_thin_input() || op->groups != 1 || step.precision != Precision::f16 || !limits.has_tensor_cores()) {
    return {};
  }
  Offers offers;
  for (int rows : {128, 256, kMaxTilePixels}) {
    if (const std::optional<Offer> offer = stem_offer(step, rows, limits)) offers.push_back(*offer);
  }
  return offers;
}

}  // namespace anyfer::cuda
