// The time of a tiled convolution, from what its busiest multiprocessor has to do.
//
// The constants are fitted to timings on an H200: some 10,000 for each family, over the layers of YOLOv8n, YOLOv8m,
// ResNet-50 and ViT-B/16 at small and large batches. Other GPUs use the same, as only the order counts.

#include <algorithm>

#include "backends/cuda/offers/conv/choices.hpp"

namespace anyfer::cuda {
namespace {

// clang-format off
/// Times are in microseconds.
ANYFER_COSTS(TiledCosts,
  // How long a multiprocessor is busy, for each:
  product,                              // 64 outputs of a step
  operand,                              // row or column of a step that is read from shared memory
  pixel, patch, weight,                 // pixel of a chunk, byte of a patch, byte of weights
  output, activation, residual,  // output
  warp_tile, warp_iteration,     // warp, in each tile and in each iteration
  // How long a block waits, for each step, output of a thread, tile, iteration, load, and part of a split sum:
  step_wait, output_wait, tile_wait, iteration_wait, load_wait, part_wait,
  // What other work does not hide:
  finishing_share, load_share, product_share, first_load_share, refill_share, crowd_share, conflict,
  // For each kernel, block and warp, and each byte of the first weights, through memory and through the L2 cache:
  launch, block, warp, early_weight, exposed_weight, memory_byte, cache_byte);

constexpr TiledCosts kWgmmaCosts{
    .product = 0.000238, .operand = 0.000125, .pixel = 0.000905, .patch = 3.73e-07, .weight = 6.33e-07,
    .output = 6.55e-05, .activation = 1.54e-05, .residual = 5.1e-05, .warp_tile = 0.0124, .warp_iteration = 0.00542,
    .step_wait = 0.00795, .output_wait = 0.00373, .tile_wait = 0.512, .iteration_wait = 0.0696, .load_wait = 0.625,
    .part_wait = 0.02, .finishing_share = 0.927, .load_share = 0.000707, .product_share = 0.506,
    .first_load_share = 0.613, .refill_share = 1.6, .crowd_share = 0.883, .conflict = 0.1, .launch = 0.514,
    .block = 0.122, .warp = 0.0211, .early_weight = 1.37e-08, .exposed_weight = 1.26e-07, .memory_byte = 2.18e-07,
    .cache_byte = 8.14e-08};
constexpr TiledCosts kChainCosts{
    .product = 0.00039, .operand = 0.000148, .pixel = 0.000782, .patch = 9.75e-06, .weight = 5.04e-06,
    .output = 5.11e-05, .activation = 3.75e-05, .residual = 9.44e-05, .warp_tile = 0.00898, .warp_iteration = 0.00331,
    .step_wait = 0.003, .output_wait = 0.00248, .tile_wait = 0.698, .iteration_wait = 0.101, .load_wait = 0.494,
    .part_wait = 0.02, .finishing_share = 0.103, .load_share = 0.000846, .product_share = 0.396,
    .first_load_share = 0.959, .refill_share = 1.93, .crowd_share = 0.971, .conflict = 0.1, .launch = 0.27,
    .block = 0.228, .warp = 0.000178, .early_weight = 2.62e-08, .exposed_weight = 1.53e-06, .memory_byte = 2.04e-07,
    .cache_byte = 1e-07};
constexpr TiledCosts kMmaCosts{
    .product = 0.000449, .operand = 0.000123, .pixel = 0.000283, .patch = 9.32e-06, .weight = 4.75e-06,
    .output = 1.19e-05, .activation = 5.01e-06, .residual = 1.47e-05, .warp_tile = 0.0147, .warp_iteration = 0.00403,
    .step_wait = 0.0336, .output_wait = 0.00635, .tile_wait = 0.263, .iteration_wait = 0.631, .load_wait = 0.373,
    .part_wait = 0.0419, .finishing_share = 2.06, .load_share = 1.65, .product_share = 0.995,
    .first_load_share = 1.72, .refill_share = 2.23, .crowd_share = 0.842, .conflict = 0.227, .launch = 0.417,
    .block = 0.193, .warp = 0.0486, .early_weight = 6.2e-07, .exposed_weight = 4.2e-06, .memory_byte = 2.85e-07,
    .cache_byte = 1.11e-07};
constexpr TiledCosts kByteWgmmaCosts{
    .product = 0.000232, .operand = 0.000134, .pixel = 0.00118, .patch = 4.22e-08, .weight = 5.89e-06,
    .output = 5.58e-06, .activation = 1.38e-06, .residual = 1.37e-05, .warp_tile = 0.00313, .warp_iteration = 0.00125,
    .step_wait = 0.00832, .output_wait = 0.00232, .tile_wait = 0.692, .iteration_wait = 0.0887, .load_wait = 0.821,
    .part_wait = 0.02, .finishing_share = 5.5, .load_share = 0.00191, .product_share = 0.512, .first_load_share = 0.166,
    .refill_share = 0.817, .crowd_share = 0.772, .conflict = 0.1, .launch = 0.277, .block = 0.125, .warp = 0.0445,
    .early_weight = 2.07e-08, .exposed_weight = 7.67e-06, .memory_byte = 1.91e-07, .cache_byte = 2.77e-08};
constexpr TiledCosts kByteChainCosts{
    .product = 9e-05, .operand = 0.000152, .pixel = 0.000121, .patch = 2.59e-05, .weight = 9.13e-06, .output = 5.68e-05,
    .activation = 2.87e-06, .residual = 3.31e-05, .warp_tile = 0.04, .warp_iteration = 0.0024, .step_wait = 0.00305,
    .output_wait = 0.00311, .tile_wait = 0.223, .iteration_wait = 0.13, .load_wait = 0.557, .part_wait = 0.02,
    .finishing_share = 0.512, .load_share = 0.000787, .product_share = 1.17, .first_load_share = 0.764,
    .refill_share = 1.35, .crowd_share = 0.588, .conflict = 0.1, .launch = 0.907, .block = 0.13, .warp = 0.000192,
    .early_weight = 3.13e-08, .exposed_weight = 8.74e-06, .memory_byte = 2.12e-07, .cache_byte = 8.12e-08};
constexpr TiledCosts kByteMmaCosts{
    .product = 0.000283, .operand = 0.000101, .pixel = 0.000687, .patch = 5.92e-06, .weight = 5.56e-07,
    .output = 9.02e-06, .activation = 2.05e-06, .residual = 3.3e-05, .warp_tile = 0.0129, .warp_iteration = 0.000411,
    .step_wait = 0.0755, .output_wait = 0.00354, .tile_wait = 0.004, .iteration_wait = 1.56, .load_wait = 0.222,
    .part_wait = 0.14, .finishing_share = 2.72, .load_share = 2.02, .product_share = 1.11, .first_load_share = 4.51,
    .refill_share = 1.25, .crowd_share = 0.146, .conflict = 0.00786, .launch = 0.00388, .block = 0.137, .warp = 0.0622,
    .early_weight = 9.45e-08, .exposed_weight = 4.44e-05, .memory_byte = 5.71e-08, .cache_byte = 4.57e-08};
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
  const double per_output = cost.output + cost.activation * is_smooth + cost.residual * has_residual;
  const double finishing =
      rows * columns * (1 + tail_tiles) * per_output + warps * (cost.warp_tile + iterations * cost.warp_iteration);
  const double busy =
      overlapped(products + finishing * cost.finishing_share + loads * cost.load_share, finishing, loads);

  // One tile's time in a block that has the multiprocessor to itself.
  const double thread_outputs = (choice.warp_columns + choice.tail_columns) * choice.warp_rows / 16.0;
  const double alone = overlapped(products * cost.product_share, steps / choice.depth_warps * cost.step_wait) +
                       thread_outputs * per_output / cost.output * cost.output_wait +
                       cost.tile_wait * (1 + tail_tiles / 2) + iterations * cost.iteration_wait +
                       (choice.depth_warps > 1) * choice.depth_warps * cost.part_wait * thread_outputs / 32;
  return {busy, alone, loads, patch_bytes, weight_bytes, streamed_bytes};
}

double tiled_us(const TiledCosts& cost, const ConvChoice& choice, const Limits& limits) {
  const TiledConv& conv = choice.conv;
  const ConvTiling& tiling = conv.tiling;
  const Ring& ring = choice.ring;
  const double warps = choice.row_warps * choice.column_warps * choice.depth_warps, turns = conv.tiles_from(0);
  const double neighbours = ceil_div(choice.blocks(), limits.multiprocessors), iterations = tiling.iterations;
  const bool has_residual = conv.epilogue.residual_kind != Residual::none;
  const auto [busy, alone, loads, patch_bytes, weight_bytes, streamed_bytes] = tile_times(cost, choice);
  // The pace at which the ring is refilled.
  const double refills = (iterations * cost.load_wait + loads * cost.refill_share) / std::max(ring.stages - 1.0, 0.7);

  const double ring_share = std::min(ring.stages / iterations, 1.0);
  const double first = overlapped(alone + loads * cost.first_load_share / iterations,
                                  busy * (1 + (neighbours - 1) * cost.crowd_share), refills * (1 - ring_share));
  const double later = overlapped(busy * neighbours, alone, turns * iterations > ring.stages ? refills : 0);
  // Weights load during the kernel before, if the GPU can do that and the two fit in shared memory together.
  const bool is_exposed = !limits.has_programmatic_launch ||
                          (choice.shared_bytes + 1024) * neighbours > limits.multiprocessor_shared_bytes / 2.0;
  const double early = (weight_bytes * (ring.has_resident_weights ? 1 : ring_share) + choice.tail_bytes()) *
                       neighbours * (cost.early_weight + cost.exposed_weight * is_exposed);
  const double work = first + (turns - 1) * later + early + neighbours * (cost.block + warps * cost.warp);

  const double output_bytes =
      count_of(conv.epilogue.output.size) * conv.outputs * conv.element_bytes() * (1 + has_residual);
  const double memory_bytes = count_of(conv.input.size) * conv.inputs * conv.element_bytes() + output_bytes;
  const double cache_bytes = 1.0 * tiling.tiles.count() * conv.column_tiles.value * (patch_bytes + streamed_bytes) +
                             choice.blocks() * (weight_bytes - streamed_bytes) + output_bytes;
  constexpr double kExposedSetUp = 0.8;  // The tables, where they cannot be filled during the kernel before.
  return cost.launch + kExposedSetUp * !limits.has_programmatic_launch +
         overlapped(work, memory_bytes * cost.memory_byte, cache_bytes * cost.cache_byte);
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
