// The time of a tiled convolution, from what its busiest multiprocessor has to do.
//
// The constants are fitted to timings on an H200: some thousands for each family, over the layers of YOLOv8n, YOLO26n,
// ResNet-50 and ViT-B/16 at small and large batches. Other GPUs use the same, as only the order counts.
// The waits for far loads are set by hand, and only for f16 on wgmma.

#include <algorithm>

#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/region_ends.hpp"

namespace anyfer::cuda {
namespace {

// clang-format off
/// Times are in microseconds.
ANYFER_COSTS(TiledCosts,
  // How long a multiprocessor is busy, for each:
  product,                              // 64 outputs of a step
  operand,                              // row or column of a step that is read from shared memory
  pixel, patch, weight,                 // pixel of a chunk, byte of a patch, byte of weights
  output, activation, residual, decoding,  // output
  warp_tile, warp_iteration,     // warp, in each tile and in each iteration
  // How long a block waits, for each step, output of a thread, tile, iteration, load, and part of a split sum:
  step_wait, output_wait, tile_wait, iteration_wait, load_wait, part_wait,
  residual_wait,  // And for a residual that a warp has no registers to load early, for each 16 of its columns.
  far_load_wait, far_residual_wait,  // How much longer those two take where the images do not fit in the L2 cache.
  // What other work does not hide:
  lone_share, finishing_share, load_share, product_share, first_load_share, refill_share, crowd_share, conflict,
  // For each kernel, block and warp, and each byte of the first weights, through memory and through the L2 cache:
  launch, block, warp, early_weight, exposed_weight, memory_byte, cache_byte);

constexpr TiledCosts kWgmmaCosts{
    .product = 0.000242, .operand = 0.000122, .pixel = 0.000384, .patch = 7.45e-07, .weight = 1.24e-06,
    .output = 5.86e-05, .activation = 2.03e-05, .residual = 4.82e-05, .decoding = 5e-05, .warp_tile = 0.0101,
    .warp_iteration = 0.00333, .step_wait = 0.00678, .output_wait = 0.00372, .tile_wait = 0.414,
    .iteration_wait = 0.0816, .load_wait = 0.632, .part_wait = 0.02, .residual_wait = 0.0104, .far_load_wait = 0.3,
    .far_residual_wait = 0.3, .lone_share = 0.0518, .finishing_share = 1.03, .load_share = 0.000707,
    .product_share = 0.42, .first_load_share = 0.303, .refill_share = 1.51, .crowd_share = 0.574, .conflict = 0.1,
    .launch = 0.576, .block = 0.123, .warp = 0.0155, .early_weight = 1.37e-08, .exposed_weight = 2.56e-07,
    .memory_byte = 2.26e-07, .cache_byte = 9.38e-08};
constexpr TiledCosts kChainCosts{
    .product = 0.000379, .operand = 0.000162, .pixel = 0.000652, .patch = 1.31e-05, .weight = 4.07e-06,
    .output = 5.77e-05, .activation = 3.44e-05, .residual = 8.98e-05, .decoding = 5e-05, .warp_tile = 0.00453,
    .warp_iteration = 0.00689, .step_wait = 0.003, .output_wait = 0.00289, .tile_wait = 0.691, .iteration_wait = 0.106,
    .load_wait = 0.487, .part_wait = 0.02, .residual_wait = 0.0538, .lone_share = 0.00908, .finishing_share = 0.103,
    .load_share = 0.000846, .product_share = 0.41, .first_load_share = 1.14, .refill_share = 1.91, .crowd_share = 0.853,
    .conflict = 0.1, .launch = 0.372, .block = 0.163, .warp = 0.000178, .early_weight = 2.62e-08,
    .exposed_weight = 1.11e-06, .memory_byte = 9.77e-08, .cache_byte = 4.96e-08};
constexpr TiledCosts kMmaCosts{
    .product = 0.000459, .operand = 0.000152, .pixel = 0.000912, .patch = 1.41e-05, .weight = 5.82e-06,
    .output = 1.47e-05, .activation = 4.99e-06, .residual = 1.37e-05, .decoding = 1.04e-05, .warp_tile = 0.0136,
    .warp_iteration = 0.00142, .step_wait = 0.0297, .output_wait = 0.0083, .tile_wait = 0.444, .iteration_wait = 0.709,
    .load_wait = 0.675, .part_wait = 0.0496, .residual_wait = 0.0219, .lone_share = 0.123, .finishing_share = 1.85,
    .load_share = 0.496, .product_share = 0.886, .first_load_share = 1.53, .refill_share = 1.14, .crowd_share = 1.05,
    .conflict = 0.304, .launch = 0.329, .block = 0.224, .warp = 0.0382, .early_weight = 7.56e-08,
    .exposed_weight = 9.15e-06, .memory_byte = 2.22e-07, .cache_byte = 2.08e-07};
constexpr TiledCosts kByteWgmmaCosts{
    .product = 0.000233, .operand = 0.000119, .pixel = 0.000978, .patch = 2.08e-06, .weight = 1.77e-06,
    .output = 6.96e-06, .activation = 2.43e-06, .residual = 7.48e-06, .decoding = 1.39e-05, .warp_tile = 0.00543,
    .warp_iteration = 0.000475, .step_wait = 0.00649, .output_wait = 0.0031, .tile_wait = 0.643,
    .iteration_wait = 0.0781, .load_wait = 0.644, .part_wait = 0.02, .residual_wait = 0.0109, .lone_share = 0.00258,
    .finishing_share = 4.78, .load_share = 0.00203, .product_share = 0.472, .first_load_share = 0.0684,
    .refill_share = 0.812, .crowd_share = 0.483, .conflict = 0.1, .launch = 0.32, .block = 0.163, .warp = 0.037,
    .early_weight = 1.37e-06, .exposed_weight = 5.45e-06, .memory_byte = 1.99e-07, .cache_byte = 9.54e-08};
constexpr TiledCosts kByteChainCosts{
    .product = 0.000251, .operand = 0.000166, .pixel = 0.000638, .patch = 1.73e-05, .weight = 6.73e-06, .output = 6e-06,
    .activation = 9.49e-07, .residual = 4.07e-07, .decoding = 7.26e-06, .warp_tile = 0.112, .warp_iteration = 0.000825,
    .step_wait = 0.00307, .output_wait = 0.00394, .tile_wait = 0.105, .iteration_wait = 0.103, .load_wait = 0.673,
    .part_wait = 0.02, .residual_wait = 0.01, .lone_share = 0.026, .finishing_share = 0.56, .load_share = 0.000766,
    .product_share = 1.32, .first_load_share = 0.758, .refill_share = 0.748, .crowd_share = 0.703, .conflict = 0.1,
    .launch = 0.626, .block = 0.0852, .warp = 0.000188, .early_weight = 3.91e-08, .exposed_weight = 9.04e-06,
    .memory_byte = 3.29e-07, .cache_byte = 1.45e-07};
constexpr TiledCosts kByteMmaCosts{
    .product = 0.000431, .operand = 0.000126, .pixel = 0.000622, .patch = 1.89e-06, .weight = 7.17e-07,
    .output = 1.25e-05, .activation = 3.33e-06, .residual = 1.38e-05, .decoding = 1.25e-05, .warp_tile = 0.0179,
    .warp_iteration = 0.000212, .step_wait = 0.0752, .output_wait = 0.0071, .tile_wait = 0.00505,
    .iteration_wait = 0.955, .load_wait = 0.206, .part_wait = 0.0849, .residual_wait = 0.0197, .lone_share = 0.242,
    .finishing_share = 2.34, .load_share = 1.23, .product_share = 0.595, .first_load_share = 9.18, .refill_share = 1.06,
    .crowd_share = 1.09, .conflict = 0.38, .launch = 0.335, .block = 0.238, .warp = 0.0434, .early_weight = 7.79e-08,
    .exposed_weight = 1.1e-05, .memory_byte = 5.22e-08, .cache_byte = 2.41e-07};
// clang-format on

std::pair<std::string_view, const TiledCosts*> model_of(const ConvChoice& choice) {
  if (choice.conv.integer.exists()) {
    if (choice.tail_columns > 0) return {"kByteChainCosts", &kByteChainCosts};
    if (choice.is_wgmma) return {"kByteWgmmaCosts", &kByteWgmmaCosts};
    return {"kByteMmaCosts", &kByteMmaCosts};
  }
  if (choice.tail_columns > 0) return {"kChainCosts", &kChainCosts};
  if (choice.is_wgmma) return {"kWgmmaCosts", &kWgmmaCosts};
  return {"kMmaCosts", &kMmaCosts};
}

double count_of(Pixel size) { return 1.0 * size.image * size.y * size.x; }

double output_bytes_of(const TiledConv& conv) {
  const bool has_residual = conv.epilogue.residual_kind != Residual::none;
  return count_of(conv.epilogue.output.size) * conv.outputs *
         (ended_bytes(conv.ending, conv.element_bytes()) + conv.element_bytes() * has_residual);
}

double memory_bytes_of(const TiledConv& conv) {
  return count_of(conv.input.size) * conv.inputs * conv.element_bytes() + output_bytes_of(conv);
}

/// The share of loads that miss the L2 cache, roughly.
double far_share_of(const TiledConv& conv) {
  constexpr double kCacheBytes = 60e6, kKeptBytes = kCacheBytes / 3;  // Of an H200.
  return std::clamp((memory_bytes_of(conv) - kKeptBytes) / (kCacheBytes - kKeptBytes), 0.0, 1.0);
}

/// What one tile takes. All but the bytes grow with the iterations, and are least with resident weights.
struct TileTimes {
  double busy, alone, loads, patch_bytes, weight_bytes, streamed_bytes;
};

TileTimes tile_times(const TiledCosts& cost, const ConvChoice& choice) {
  const TiledConv& conv = choice.conv;
  const ConvTiling& tiling = conv.tiling;
  const Ring& ring = choice.ring;
  const double rows = conv.rows, columns = choice.tile_columns(), steps = tiling.steps, iterations = tiling.iterations;
  const double warps = choice.row_warps * choice.column_warps * choice.depth_warps;
  const bool has_residual = conv.epilogue.residual_kind != Residual::none;

  // One tile's use of the multiprocessor.
  const double operands = choice.is_wgmma
                              ? rows / 64 * (64 + columns)
                              : choice.row_warps * choice.column_warps * (choice.warp_rows + choice.warp_columns);
  const bool conflicts = tiling.taps > 1 && tiling.tile.width.value % 8 != 0;
  const double tail_tiles = choice.tail_columns / columns, tail_steps = tail_tiles * choice.tail_steps();
  const double products = (steps + tail_steps) * overlapped(rows * columns / 64 * cost.product,
                                                            operands * (1 + cost.conflict * conflicts) * cost.operand);
  const double pixels = tiling.phases * tiling.patch.count(),
               patch_bytes = pixels * steps / tiling.taps * kColumnStepBytes;
  const double weight_bytes = steps * choice.step_bytes(),
               streamed_bytes = ring.has_resident_weights ? 0 : weight_bytes;
  const double loads = pixels * iterations * cost.pixel + patch_bytes * cost.patch + streamed_bytes * cost.weight;
  const bool is_smooth = conv.epilogue.activation.kind > Activation::Kind::leaky_relu;
  const double per_output =
      cost.output + cost.activation * is_smooth + cost.residual * has_residual + cost.decoding * conv.ending.exists();
  const double finishing =
      rows * columns * (1 + tail_tiles) * per_output + warps * (cost.warp_tile + iterations * cost.warp_iteration);
  const double busy =
      overlapped(products + finishing * cost.finishing_share + loads * cost.load_share, finishing, loads);

  // One tile's time in a block that has the multiprocessor to itself.
  const double thread_outputs = (choice.warp_columns + choice.tail_columns) * choice.warp_rows / 16.0;
  const double alone = overlapped(products * cost.product_share, steps / choice.depth_warps * cost.step_wait) +
                       thread_outputs * per_output / cost.output * cost.output_wait +
                       cost.tile_wait * (1 + tail_tiles / 2) + iterations * cost.iteration_wait +
                       (has_residual && !choice.holds_residual()) * thread_outputs / 16 *
                           (cost.residual_wait + far_share_of(conv) * cost.far_residual_wait) +
                       (choice.depth_warps > 1) * choice.depth_warps * cost.part_wait * thread_outputs / 32;
  return {busy, alone, loads, patch_bytes, weight_bytes, streamed_bytes};
}

double tiled_us(const TiledCosts& cost, const ConvChoice& choice, const Limits& limits) {
  const TiledConv& conv = choice.conv;
  const ConvTiling& tiling = conv.tiling;
  const Ring& ring = choice.ring;
  const double warps = choice.row_warps * choice.column_warps * choice.depth_warps, turns = conv.tiles_from(0);
  const double neighbours = ceil_div(choice.blocks(), limits.multiprocessors), iterations = tiling.iterations;
  const auto [busy, alone, loads, patch_bytes, weight_bytes, streamed_bytes] = tile_times(cost, choice);
  // The pace at which the ring is refilled.
  const double refills =
      (iterations * (cost.load_wait + far_share_of(conv) * cost.far_load_wait) + loads * cost.refill_share) /
      std::max(ring.stages - 1.0, 0.7);

  const double ring_share = std::min(ring.stages / iterations, 1.0);
  const double first = overlapped(alone + loads * cost.first_load_share / iterations,
                                  busy * (1 + (neighbours - 1) * cost.crowd_share), refills * (1 - ring_share));
  // A block's warps multiply and finish in step, so the fewer blocks there are, the less of the two overlaps.
  const double later =
      overlapped(busy * (neighbours + cost.lone_share), alone, turns * iterations > ring.stages ? refills : 0);
  // Weights load during the kernel before, if the GPU can do that and the two fit in shared memory together.
  const bool is_exposed = !limits.has_programmatic_launch || (choice.shared_bytes + kReservedSharedBytes) * neighbours >
                                                                 limits.multiprocessor_shared_bytes / 2.0;
  const double early = (weight_bytes * (ring.has_resident_weights ? 1 : ring_share) + choice.tail_bytes()) *
                       neighbours * (cost.early_weight + cost.exposed_weight * is_exposed);
  const double work = first + (turns - 1) * later + early + neighbours * (cost.block + warps * cost.warp);

  const double cache_bytes = 1.0 * tiling.tiles.count() * conv.column_tiles.value * (patch_bytes + streamed_bytes) +
                             choice.blocks() * (weight_bytes - streamed_bytes) + output_bytes_of(conv);
  constexpr double kExposedSetUp = 0.8;  // The tables, where they cannot be filled during the kernel before.
  return cost.launch + kExposedSetUp * !limits.has_programmatic_launch +
         overlapped(work, memory_bytes_of(conv) * cost.memory_byte, cache_bytes * cost.cache_byte);
}

}  // namespace

double estimate_us(const ConvChoice& choice, const Limits& limits) {
  return tiled_us(*model_of(choice).second, choice, limits);
}

double least_us(ConvChoice choice, const Limits& limits) {
  const TiledCosts& cost = *model_of(choice).second;
  set_chunk(choice.conv.tiling, choice.conv.tiling.slices);
  choice.ring.has_resident_weights = true;
  const TileTimes tile = tile_times(cost, choice);
  const double warps = choice.row_warps * choice.column_warps * choice.depth_warps;
  const double tiles =
      ceil_div(int64_t{choice.conv.tiling.tiles.count()} * choice.conv.column_tiles.value, limits.multiprocessors);
  return cost.launch + cost.block + warps * cost.warp +
         overlapped(tile.alone, tile.busy * (1 + (tiles - 1) * std::min(cost.crowd_share, 1.0)));
}

CostFormula cost_of(const ConvChoice& choice, const Limits& limits) {
  const auto [name, costs] = model_of(choice);
  return CostFormula::of(name, *costs, [=](const TiledCosts& cost) { return tiled_us(cost, choice, limits); });
}

}  // namespace anyfer::cuda
