#include "backends/cuda/params/depthwise.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

struct DepthwiseTile {
  int size, stride, rows, columns, registers;

  int inputs() const { return ((rows - 1) * stride + size) * ((columns - 1) * stride + size); }
};

#define ANYFER_LIST_DEPTHWISE_TILE(...) {__VA_ARGS__},
constexpr DepthwiseTile kDepthwiseTiles[] = {ANYFER_DEPTHWISE_TILES(ANYFER_LIST_DEPTHWISE_TILE)};
constexpr DepthwiseTile kByteDepthwiseTiles[] = {ANYFER_BYTE_DEPTHWISE_TILES(ANYFER_LIST_DEPTHWISE_TILE)};
constexpr DepthwiseTile kMeanPoolTiles[] = {ANYFER_MEAN_POOL_TILES(ANYFER_LIST_DEPTHWISE_TILE)};

// clang-format off
ANYFER_COSTS(DepthwiseCosts,
  launch, busy_share, byte,
  warp, product, input, weight, output, sector,  // How long a warp occupies the multiprocessor.
  wave, lone_share);                             // What it waits for.

constexpr DepthwiseCosts kDepthwiseCosts{
    .launch = 0.665, .busy_share = 0.792, .byte = 1.83e-07, .warp = 0.0106, .product = 0.000258, .input = 0.00134,
    .weight = 0.000285, .output = 0.0021, .sector = 7.34e-05, .wave = 0.107, .lone_share = 4.78};
// clang-format on

double depthwise_us(const DepthwiseCosts& cost, const DepthwiseTile& tile, int pairs, int64_t blocks, double bytes,
                    const Limits& limits) {
  const double outputs = tile.rows * tile.columns, taps = tile.size * tile.size;
  const double pixels = std::max(1.0 * kWarpThreads / pairs, 1.0);  // That one access of a warp reaches.
  const double warp = cost.warp + outputs * (taps * cost.product + cost.output) + tile.inputs() * cost.input +
                      taps * cost.weight + (tile.inputs() + outputs) * pixels * cost.sector;
  const int64_t own_blocks = ceil_div(blocks, limits.multiprocessors);
  const double busy = warp * own_blocks * kDepthwiseThreads / kWarpThreads;
  const double waves = ceil_div(own_blocks, kMultiprocessorRegisters / (tile.registers * kDepthwiseThreads));
  return cost.launch +
         overlapped(waves * (cost.wave + warp * cost.lone_share) + busy * cost.busy_share, busy, bytes * cost.byte);
}

Tensor pack_pairs(const Conv& conv) {
  const int taps = static_cast<int>(conv.y.size * conv.x.size);
  const Tensor weights = summed_weights(conv);
  Tensor packed({DType::f32, {round_up(conv.groups, 2 * kWarpThreads), taps}});
  for (int channel = 0; channel < conv.groups; ++channel) {
    for (int tap = 0; tap < taps; ++tap) {
      packed.values<float>()[2 * (TiledDepthwise::first_weight(channel / 2, taps) + tap * kWarpThreads) + channel % 2] =
          weights.values<float>()[channel * taps + tap];
    }
  }
  return packed;
}

Offer depthwise_offer(const Step& step, const Sliding& sliding, const DepthwiseTile& tile, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  TiledDepthwise params{.input = image_of(step.inputs[0]),
                        .epilogue = epilogue_of(step),
                        .start = sliding.start,
                        .pairs = Divisor::of(step.output.shape()[1] / 2),
                        .integer = conv ? requantisation_of(*conv) : Requantisation()};
  const Pixel size = params.epilogue.output.size;
  params.tiles = Box::of(
      {size.image, static_cast<int>(ceil_div(size.y, tile.rows)), static_cast<int>(ceil_div(size.x, tile.columns))});
  params.threads = params.tiles.count() * params.pairs.value;
  const int64_t blocks = ceil_div(params.threads, kDepthwiseThreads);
  const auto formula = [=, pairs = params.pairs.value, bytes = operand_bytes(step)](const DepthwiseCosts& cost) {
    return depthwise_us(cost, tile, pairs, blocks, bytes, limits);
  };
  const auto prepare = [params, conv](WeightStore& store) -> Binder {
    if (!conv) return ConvWeights(nullptr, nullptr).binder_for(params);
    return ConvWeights(
               store.packed(conv->weights, conv->integer ? "whole pairs" : "pairs", [&] { return pack_pairs(*conv); }),
               store.plain(pack_step_table(*conv, 1)))
        .binder_for(params);
  };
  return fitted_offer({"depthwise",
                       text("depthwise_{}s{}_{}x{}{}", tile.size, tile.stride, tile.rows, tile.columns,
                            !conv           ? "_mean"
                            : conv->integer ? "_i8"
                                            : ""),
                       blocks, kDepthwiseThreads, 0, offsetof(TiledDepthwise, is_backwards)},
                      "", CostFormula::of("kDepthwiseCosts", kDepthwiseCosts, formula), prepare);
}

}  // namespace

Offers offer_tiled_depthwise(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  const auto* pool = step.as<Pool>();
  const auto has_pairs = [](const Operand& image) {
    return (image.dtype == DType::f16 || is_byte(image.dtype)) && has_runs(image.view, 1, 2) &&
           std::ranges::min(image.view.strides) >= 0;
  };
  if (!(conv ? conv->is_depthwise() : pool && pool->kind == Pool::Kind::mean) || !has_pairs(step.output) ||
      !std::ranges::all_of(step.inputs, has_pairs))
    return {};
  const Window &y = conv ? conv->y : pool->y, &x = conv ? conv->x : pool->x;
  using Tiles = std::span<const DepthwiseTile>;
  Offers offers;
  for (const DepthwiseTile& tile : pool            ? Tiles(kMeanPoolTiles)
                                   : conv->integer ? Tiles(kByteDepthwiseTiles)
                                                   : kDepthwiseTiles) {
    const auto suits = [&](const Window& window) {
      return window.size == tile.size && window.stride == tile.stride && window.dilation == 1;
    };
    if (suits(y) && suits(x)) offers.push_back(depthwise_offer(step, sliding_of(y, x), tile, limits));
  }
  return offers;
}

}  // namespace anyfer::cuda
