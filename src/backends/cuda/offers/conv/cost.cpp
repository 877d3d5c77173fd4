// The time of a tiled convolution, from what its busiest multiprocessor has to do.
//
// The constants are a least-squares fit of the logarithm of this model to timings on an H200, each kernel in a chain of
// its own launches: some 6,000 choices for each family, over the layers of YOLOv8n, YOLOv8m, ResNet-50 and ViT-B/16 at
// small and large batches, weighted towards the fastest of each layer. Other GPUs use the same, as only the order
// counts.

#include <algorithm>
#include <cmath>

#include "backends/cuda/offers/conv/choices.hpp"

namespace anyfer::cuda {
namespace {

/// Times are in microseconds.
struct Costs {
  // How long a multiprocessor is busy, for each:
  double product;                       // 64 outputs of a step
  double operand;                       // row or column of a step that is read from shared memory
  double pixel, patch, weight;          // pixel of a chunk, byte of a patch, byte of weights
  double output, activation, residual;  // output
  double warp_tile, warp_iteration;     // warp, in each tile and in each iteration
  // How long a block waits, for each step, output of a thread, tile, iteration, load, and part of a split sum:
  double step_wait, output_wait, tile_wait, iteration_wait, load_wait, part_wait;
  // What other work does not hide:
  double finishing_share, load_share, product_share, first_load_share, refill_share, crowd_share, conflict;
  // For each kernel, block and warp, and each byte of the first weights, through memory and through the L2 cache:
  double launch, block, warp, early_weight, exposed_weight, memory_byte, cache_byte;
};

// clang-format off
constexpr Costs kWgmmaCosts{
    .product = 0.000279, .operand = 0.000136, .pixel = 0.000762, .patch = 3.49e-06, .weight = 2.32e-06,
    .output = 4.73e-05, .activation = 3.07e-05, .residual = 6.47e-05, .warp_tile = 0.0225, .warp_iteration = 0.00255,
    .step_wait = 0.00351, .output_wait = 0.00219, .tile_wait = 0.327, .iteration_wait = 0.121, .load_wait = 0.447,
    .part_wait = 0.02, .finishing_share = 0.801, .load_share = 0.00314, .product_share = 0.176,
    .first_load_share = 0.97, .refill_share = 1.88, .crowd_share = 0.661, .conflict = 0.1, .launch = 0.786,
    .block = 0.113, .warp = 0.000375, .early_weight = 6.3e-08, .exposed_weight = 1.54e-06, .memory_byte = 2.77e-07,
    .cache_byte = 8.1e-08};
constexpr Costs kMmaCosts{
    .product = 0.000439, .operand = 0.000127, .pixel = 0.000299, .patch = 9.36e-06, .weight = 4.61e-06,
    .output = 1.59e-05, .activation = 5.98e-06, .residual = 1.58e-05, .warp_tile = 0.015, .warp_iteration = 0.00185,
    .step_wait = 0.0352, .output_wait = 0.00669, .tile_wait = 0.236, .iteration_wait = 0.694, .load_wait = 0.355,
    .part_wait = 0.049, .finishing_share = 2.05, .load_share = 1.59, .product_share = 0.981, .first_load_share = 1.59,
    .refill_share = 2.41, .crowd_share = 0.895, .conflict = 0.212, .launch = 0.414, .block = 0.179, .warp = 0.0495,
    .early_weight = 1.36e-06, .exposed_weight = 3.75e-06, .memory_byte = 2.73e-07, .cache_byte = 9.53e-08};
// clang-format on

/// The time of things that overlap: a little more than the longest.
double overlapped(double a, double b, double c = 0) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b + c * c * c * c));
}

double count_of(Pixel size) { return 1.0 * size.image * size.y * size.x; }

}  // namespace

double estimate_us(const ConvChoice& choice, const Limits& limits) {
  const Costs& cost = choice.is_wgmma ? kWgmmaCosts : kMmaCosts;
  const TiledConv& conv = choice.conv;
  const ConvTiling& tiling = conv.tiling;
  const Ring& ring = choice.ring;
  const double rows = conv.rows, columns = choice.tile_columns(), steps = tiling.steps, iterations = tiling.iterations;
  const double warps = choice.row_warps * choice.column_warps * choice.depth_warps, turns = conv.tiles_from(0);
  const double neighbours = ceil_div(choice.blocks(), limits.multiprocessors);
  const bool has_residual = conv.epilogue.residual_kind != Residual::none;

  // One tile's use of the multiprocessor.
  const double operands = choice.is_wgmma
                              ? rows / 64 * (64 + columns)
                              : choice.row_warps * choice.column_warps * (choice.warp_rows + choice.warp_columns);
  const bool conflicts = tiling.taps > 1 && tiling.tile.width.value % 8 != 0;
  const double products =
      steps * overlapped(rows * columns / 64 * cost.product, operands * (1 + cost.conflict * conflicts) * cost.operand);
  const double pixels = tiling.phases * tiling.patch.count(),
               patch_bytes = pixels * steps / tiling.taps * kColumnStepBytes;
  const double weight_bytes = steps * choice.step_bytes(),
               streamed_bytes = ring.has_resident_weights ? 0 : weight_bytes;
  const double loads = pixels * iterations * cost.pixel + patch_bytes * cost.patch + streamed_bytes * cost.weight;
  const bool is_smooth = conv.epilogue.activation.kind > Activation::Kind::leaky_relu;
  const double per_output = cost.output + cost.activation * is_smooth + cost.residual * has_residual;
  const double finishing = rows * columns * per_output + warps * (cost.warp_tile + iterations * cost.warp_iteration);
  const double busy =
      overlapped(products + finishing * cost.finishing_share + loads * cost.load_share, finishing, loads);

  // One tile's time in a block that has the multiprocessor to itself, and the pace at which the ring is refilled.
  const double thread_outputs = choice.warp_columns * choice.warp_rows / 16.0;
  const double alone = overlapped(products * cost.product_share, steps / choice.depth_warps * cost.step_wait) +
                       thread_outputs * per_output / cost.output * cost.output_wait + cost.tile_wait +
                       iterations * cost.iteration_wait +
                       (choice.depth_warps > 1) * choice.depth_warps * cost.part_wait * thread_outputs / 32;
  const double refills = (iterations * cost.load_wait + loads * cost.refill_share) / std::max(ring.stages - 1.0, 0.7);

  const double ring_share = std::min(ring.stages / iterations, 1.0);
  const double first = overlapped(alone + loads * cost.first_load_share / iterations,
                                  busy * (1 + (neighbours - 1) * cost.crowd_share), refills * (1 - ring_share));
  const double later = overlapped(busy * neighbours, alone, turns * iterations > ring.stages ? refills : 0);
  // Weights load during the kernel before, unless the two cannot share the multiprocessor's memory.
  const bool is_large = (choice.shared_bytes + 1024) * neighbours > (limits.shared_bytes + 1024) / 2.0;
  const double early = weight_bytes * (ring.has_resident_weights ? 1 : ring_share) * neighbours *
                       (cost.early_weight + cost.exposed_weight * is_large);
  const double work = first + (turns - 1) * later + early + neighbours * (cost.block + warps * cost.warp);

  const double output_bytes = 2.0 * count_of(conv.epilogue.output.size) * conv.outputs * (1 + has_residual);
  const double memory_bytes = 2.0 * count_of(conv.input.size) * conv.inputs + output_bytes;
  const double cache_bytes = 1.0 * tiling.tiles.count() * conv.column_tiles.value * (patch_bytes + streamed_bytes) +
                             choice.blocks() * (weight_bytes - streamed_bytes) + output_bytes;
  return cost.launch + overlapped(work, memory_bytes * cost.memory_byte, cache_bytes * cost.cache_byte);
}

}  // namespace anyfer::cuda
