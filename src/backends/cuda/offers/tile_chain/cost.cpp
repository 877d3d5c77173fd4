// The time of a chain on tiles, from what its busiest multiprocessor has to do. The constants are fitted to timings on
// an H200, some hundreds for each family, over the chains of YOLOv8n, YOLO26n, ResNet-50 and two MobileNets at small
// and large batches.

#include <algorithm>

#include "backends/cuda/offers/tile_chain/layout.hpp"
#include "backends/operands.hpp"

namespace anyfer::cuda {
namespace {

// clang-format off
/// Times are in microseconds. The work of a convolution is counted for each 16 rows: a step, a product (16 columns of a
/// step) and an output (16 columns). Weights are loaded for each 16 columns of each step of an item.
ANYFER_COSTS(TileChainCosts,
  // How long a multiprocessor is busy, for each:
  item, step, product, weight, output, activation,  // of these
  pool_tap, loaded, thin_loaded, stored, warp_tile,  // vector of a warp, and warp in each tile
  // How long a team waits, for each barrier, and for each of these in its busiest warp:
  barrier_wait, item_wait, step_wait, product_wait, weight_wait, output_wait, activation_wait, pool_wait,
  // For a tile's inputs, for each of them, and for each vector of a thread:
  load_wait, input_wait, vector_wait, thin_wait,
  // What other work does not hide:
  finishing_share, busy_share, crowd_share, first_share, team_share,
  uncached,  // A vector of a first layer, where the patches leave little of the L1 cache.
  // For each kernel and warp, and each byte of the weights, through memory and through the L2 cache:
  launch, exposed_launch, warp, early_weight, exposed_weight, memory_byte, cache_byte);

constexpr TileChainCosts kWgmmaTileChainCosts{
    .item = 0.00144, .step = 0.0033, .product = 0.000333, .weight = 0.00133, .output = 0.0154, .activation = 0.0039,
    .pool_tap = 0.00538, .loaded = 0.00296, .thin_loaded = 0.00425, .stored = 0.0089, .warp_tile = 0.00804,
    .barrier_wait = 0.138, .item_wait = 0.0562, .step_wait = 0.00709, .product_wait = 0.00022,
    .weight_wait = 0.000182, .output_wait = 0.0111, .activation_wait = 0.00569, .pool_wait = 0.0198,
    .load_wait = 0.0757, .input_wait = 0.598, .vector_wait = 0.0892, .thin_wait = 0.126, .finishing_share = 0.178,
    .busy_share = 0.506, .crowd_share = 1.09, .first_share = 0.607, .team_share = 0.00586, .uncached = 0.0123,
    .launch = 0.924, .exposed_launch = 0.00974, .warp = 0.0043, .early_weight = 1.09e-06, .exposed_weight = 2.91e-06,
    .memory_byte = 4.13e-07, .cache_byte = 8.5e-08};
constexpr TileChainCosts kMmaTileChainCosts{
    .item = 0.00128, .step = 0.00159, .product = 0.000953, .weight = 0.000943, .output = 0.00384,
    .activation = 0.00119, .pool_tap = 0.00316, .loaded = 0.00245, .thin_loaded = 0.0011, .stored = 0.00593,
    .warp_tile = 0.0456, .barrier_wait = 0.372, .item_wait = 0.0216, .step_wait = 0.00114, .product_wait = 0.00435,
    .weight_wait = 0.00156, .output_wait = 0.0546, .activation_wait = 0.0242, .pool_wait = 0.0361, .load_wait = 0.031,
    .input_wait = 0.116, .vector_wait = 0.0842, .thin_wait = 0.071, .finishing_share = 1.28, .busy_share = 0.00463,
    .crowd_share = 1.5, .first_share = 2.55, .team_share = 0.0141, .uncached = 0.00378, .launch = 0.355,
    .exposed_launch = 0.763, .warp = 0.000827, .early_weight = 2e-06, .exposed_weight = 4.48e-06,
    .memory_byte = 4.63e-07, .cache_byte = 9.33e-08};
constexpr TileChainCosts kByteWgmmaTileChainCosts{
    .item = 0.00557, .step = 0.00511, .product = 0.000281, .weight = 0.00121, .output = 0.0138, .activation = 0.00305,
    .pool_tap = 0.00538, .loaded = 0.00202, .thin_loaded = 0.00425, .stored = 0.00455, .warp_tile = 0.00629,
    .barrier_wait = 0.0337, .item_wait = 0.0618, .step_wait = 0.0128, .product_wait = 0.000252, .weight_wait = 0.000203,
    .output_wait = 0.0257, .activation_wait = 0.0072, .pool_wait = 0.0198, .load_wait = 0.0907, .input_wait = 0.529,
    .vector_wait = 0.131, .thin_wait = 0.126, .finishing_share = 0.252, .busy_share = 0.364, .crowd_share = 0.742,
    .first_share = 0.605, .team_share = 0.00541, .uncached = 0.0123, .launch = 1.27, .exposed_launch = 0.00644,
    .warp = 0.003, .early_weight = 2.68e-06, .exposed_weight = 2.58e-06, .memory_byte = 7.55e-07,
    .cache_byte = 8.47e-08};
constexpr TileChainCosts kByteMmaTileChainCosts{
    .item = 0.00135, .step = 0.00216, .product = 0.00107, .weight = 0.001, .output = 0.0065, .activation = 0.00132,
    .pool_tap = 0.00316, .loaded = 0.00218, .thin_loaded = 0.0011, .stored = 0.00985, .warp_tile = 0.0282,
    .barrier_wait = 0.232, .item_wait = 0.0248, .step_wait = 0.00127, .product_wait = 0.00764, .weight_wait = 0.0016,
    .output_wait = 0.0445, .activation_wait = 0.0219, .pool_wait = 0.0361, .load_wait = 0.0307, .input_wait = 0.0992,
    .vector_wait = 0.312, .thin_wait = 0.071, .finishing_share = 1.36, .busy_share = 0.00475, .crowd_share = 0.689,
    .first_share = 0.706, .team_share = 0.00825, .uncached = 0.00378, .launch = 0.439, .exposed_launch = 2.12,
    .warp = 0.00083, .early_weight = 2e-06, .exposed_weight = 7.38e-06, .memory_byte = 3.5e-07, .cache_byte = 9.3e-08};
// clang-format on

/// Counts of work, as TileChainCosts names them.
struct Work {
  double items = 0, steps = 0, products = 0, weights = 0, outputs = 0, activations = 0, pool_taps = 0;

  void add(const ChainLayer& layer, double count, double fragments) {
    const ChainShape& shape = layer.shape;
    const double pieces = 1.0 * shape.channels / kStepChannels, parts = 1.0 * shape.channels / shape.columns();
    const double rows = count * fragments;
    items += rows * parts, steps += rows * parts * shape.slices * shape.taps * layer.products() / layer.steps;
    products += rows * pieces * layer.products(), weights += count * pieces * layer.products();
    outputs += rows * pieces, activations += rows * pieces * (shape.activation == Activation::Kind::silu);
  }
};

/// Of one tile.
struct TileWork {
  Work all, busiest;  ///< The second is one warp's.
  double barriers = 0, inputs = 0, loaded = 0, thin_loaded = 0, stored = 0;
  double bytes = 0;  ///< That the whole kernel moves.
};

TileWork work_of(const ChainLayers& chain, const ChainChoice& choice) {
  TileWork work{.inputs = 1.0 * chain.inputs().size(), .bytes = operand_bytes(*chain.region)};
  const int item_rows = choice.function.item_rows, unit_warps = choice.function.unit_warps();
  for (const ChainLayer& layer : chain.layers) {
    const int pixels = choice.tiling.patches[layer.result].pixels();
    work.barriers += layer.shape.kind != ChainShape::Kind::handed;
    if (layer.conv) {
      const int items = ceil_div(pixels, item_rows);
      work.all.add(layer, items, item_rows / 16.0);
      work.busiest.add(layer, ceil_div(items, choice.team_warps / unit_warps), item_rows / 16.0 / unit_warps);
    } else {
      const int warps = ceil_div(pixels * layer.shape.channels * chain.element_bytes() / kVectorBytes, kWarpThreads);
      work.all.pool_taps += warps * layer.steps;
      work.busiest.pool_taps += ceil_div(warps, choice.team_warps) * layer.steps;
    }
  }
  constexpr double kWarpBytes = kWarpThreads * kVectorBytes;
  for (size_t index = 0; index < chain.inputs().size(); ++index) {
    const ChainPatch& patch = choice.tiling.patches[index];
    (chain.tensors[index].is_thin ? work.thin_loaded : work.loaded) += patch.pixels() * patch.pixel_bytes / kWarpBytes;
  }
  work.stored = choice.tiling.tile.y * choice.tiling.tile.x * chain.region->output.shape()[1] *
                size_of(chain.region->output.dtype) / kWarpBytes;
  return work;
}

double tile_chain_us(const TileChainCosts& cost, const TileWork& work, const ChainChoice& choice,
                     const Limits& limits) {
  const Work &all = work.all, &busiest = work.busiest;
  const double products =
      all.steps * cost.step + all.products * cost.product + all.weights * cost.weight + all.pool_taps * cost.pool_tap;
  const double finishing = all.items * cost.item + all.outputs * cost.output + all.activations * cost.activation +
                           choice.team_warps * cost.warp_tile;
  constexpr int kLeastCacheBytes = 32 << 10;
  const bool is_full = (choice.shared_bytes + kReservedSharedBytes) * choice.neighbours >
                       limits.multiprocessor_shared_bytes - kLeastCacheBytes;
  const double moves = work.loaded * cost.loaded + work.thin_loaded * (cost.thin_loaded + cost.uncached * is_full) +
                       work.stored * cost.stored;
  const double busy = overlapped(products + moves + finishing * cost.finishing_share, finishing);

  const double loading = cost.load_wait + work.inputs * cost.input_wait +
                         (work.loaded * cost.vector_wait + work.thin_loaded * cost.thin_wait) / choice.team_warps;
  const double computing =
      work.barriers * cost.barrier_wait + busiest.items * cost.item_wait + busiest.steps * cost.step_wait +
      busiest.products * cost.product_wait + busiest.weights * cost.weight_wait + busiest.outputs * cost.output_wait +
      busiest.activations * cost.activation_wait + busiest.pool_taps * cost.pool_wait + busy * cost.busy_share;

  const int tiles = ceil_div(choice.tiling.tiles.count(), limits.multiprocessors);
  const double crowd = std::min(choice.teams * choice.neighbours, tiles), turns = std::ceil(tiles / crowd);
  const double first = loading * cost.first_share + overlapped(computing, busy * (1 + (crowd - 1) * cost.crowd_share));
  const double later = overlapped((turns - 1) * (computing + loading), busy * (tiles - crowd)) *
                       (1 + cost.team_share * choice.team_warps);

  // Weights load during the kernel before, if the GPU can do that and the two fit in a multiprocessor together.
  const int warps = choice.team_warps * choice.teams * choice.neighbours;
  const bool is_exposed =
      !limits.has_programmatic_launch ||
      (choice.shared_bytes + kReservedSharedBytes) * choice.neighbours > limits.multiprocessor_shared_bytes / 2 ||
      warps * kWarpThreads * choice.function.registers > kMultiprocessorRegisters / 2;
  const double weights = (choice.shared_bytes - choice.teams * choice.tiling.team_bytes) * choice.neighbours;
  const double start = is_exposed ? weights * cost.exposed_weight + cost.exposed_launch : weights * cost.early_weight;
  const double cache_bytes =
      choice.tiling.tiles.count() * (work.loaded + 1.5 * work.thin_loaded + work.stored) * kWarpThreads * kVectorBytes;
  return cost.launch + start + warps * cost.warp +
         overlapped(first + later, work.bytes * cost.memory_byte, cache_bytes * cost.cache_byte);
}

std::pair<std::string_view, const TileChainCosts*> model_of(const ChainLayers& chain, const ChainChoice& choice) {
  if (chain.is_bytes) {
    if (choice.function.is_wgmma()) return {"kByteWgmmaTileChainCosts", &kByteWgmmaTileChainCosts};
    return {"kByteMmaTileChainCosts", &kByteMmaTileChainCosts};
  }
  if (choice.function.is_wgmma()) return {"kWgmmaTileChainCosts", &kWgmmaTileChainCosts};
  return {"kMmaTileChainCosts", &kMmaTileChainCosts};
}

}  // namespace

double estimate_us(const ChainLayers& chain, const ChainChoice& choice, const Limits& limits) {
  return tile_chain_us(*model_of(chain, choice).second, work_of(chain, choice), choice, limits);
}

CostFormula cost_of(const ChainLayers& chain, const ChainChoice& choice, const Limits& limits) {
  const auto [name, costs] = model_of(chain, choice);
  return CostFormula::of(name, *costs, [=, work = work_of(chain, choice)](const TileChainCosts& cost) {
    return tile_chain_us(cost, work, choice, limits);
  });
}

}  // namespace anyfer::cuda
