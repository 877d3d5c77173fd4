#include "backends/cuda/offers/attention/attention.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

/// The widths of keys and values that a kernel pads its operands to.
struct Head {
  int depth, width;

  int most_tiles() const { return width <= 64 ? 2 : 1; }
};

constexpr Head kHeads[] = {{32, 32}, {32, 64}, {64, 64}, {80, 80}, {96, 96}, {128, 128}};

/// With the batch in as few axes as can be.
AttentionOperands operands_of(const Step& step) {
  std::vector<Operand> all = step.inputs;
  all.insert(all.begin(), step.output);
  const int rows = static_cast<int>(step.output.shape().size()) - 2;
  std::vector<View> batches;
  batches.reserve(all.size());
  for (const Operand& operand : all) batches.push_back(without_axis(without_axis(operand.view, rows), rows));
  batches = simplify_together(batches);
  std::vector<Matrices> matrices(5);
  for (size_t i = 0; i < all.size(); ++i) {
    View view = batches[i];
    view.shape.insert(view.shape.end(), all[i].view.shape.begin() + rows, all[i].view.shape.end());
    view.strides.insert(view.strides.end(), all[i].view.strides.begin() + rows, all[i].view.strides.end());
    matrices[i] = matrices_of({all[i].dtype, view});
  }
  return {loop_over(batches[0].shape), matrices[1], matrices[2], matrices[3], matrices[0], matrices[4],
          step.as<Attention>()->scale};
}

template <class Params>
auto binder_of(const Params& params) {
  return without_weights([=](const Bindings& bindings) {
    Params bound = params;
    bind_operands(bound.operands, bindings);
    return bytes_of(bound);
  });
}

Offer plain_offer(const AttentionOperands& operands, const Limits& limits) {
  const PlainProduct mixing = plain_product_of(operands.output.rows, operands.output.columns, operands.keys.rows);
  const int64_t blocks = int64_t{operands.batch.count} * mixing.row_tiles.value * mixing.column_tiles.value;
  const int64_t depth = ceil_div(mixing.depth, kPlainTile) * (operands.keys.columns + kPlainTile);
  return {{"attention_plain", "attention_plain", blocks, kPlainThreads, kPlainAttentionSharedBytes},
          "",
          plain_product_us(blocks, depth, limits),
          binder_of(PlainAttention{operands, mixing})};
}

/// One way to share the work among blocks and warps.
struct Split {
  int tiles, query_warps, key_warps, stage_keys, slots;

  int queries() const { return query_warps * tiles * kQueryTile; }
  int warps() const { return query_warps * key_warps; }
  auto operator<=>(const Split&) const = default;
};

int shared_bytes_of(const Split& split, const Head& head, int keys) {
  const int rows = std::min<int64_t>(split.slots, ceil_div(keys, split.stage_keys)) * split.stage_keys;
  return std::max(tile_bytes(split.queries() + rows, head.depth) + tile_bytes(rows, head.width),
                  tile_bytes(split.queries() * split.key_warps, head.width));
}

std::set<Split> splits_of(const AttentionOperands& operands, const Head& head, const Limits& limits) {
  const int keys = operands.keys.rows, steps = ceil_div(keys, kKeyStep);
  const auto evened = [](int64_t count, int64_t most) -> int { return ceil_div(count, ceil_div(count, most)); };
  std::set<Split> splits;
  // For a full GPU, blocks share keys among many queries, and stream them through little memory.
  for (int tiles = 1; tiles <= head.most_tiles(); ++tiles) {
    const int64_t query_warps = ceil_div(operands.queries.rows, tiles * kQueryTile);
    for (const int most : {4, 8}) {
      for (const int slots : {2, 3})
        splits.insert({tiles, evened(query_warps, most), 1, 2 * kKeyStep, steps > 4 ? slots : 2});
    }
  }
  // Otherwise, blocks have few queries and split the keys, and load them all at once if they fit.
  const int64_t query_tiles = ceil_div(operands.queries.rows, kQueryTile);
  for (int query_warps = 1; query_warps <= std::min<int64_t>(query_tiles, 4); ++query_warps) {
    if (operands.batch.count * ceil_div(query_tiles, query_warps) > 3 * limits.multiprocessors) continue;
    for (const int warps : {8, most_attention_warps(head.width, 1)}) {
      const int key_warps = evened(steps, warps / query_warps);
      constexpr int kMostSteps = 64;
      Split split{1, query_warps, key_warps, std::min(steps, kMostSteps) * kKeyStep, 2};
      if (shared_bytes_of(split, head, keys) > limits.shared_bytes) split.stage_keys = key_warps * kKeyStep;
      splits.insert(split);
    }
  }
  std::erase_if(splits, [&](const Split& split) { return shared_bytes_of(split, head, keys) > limits.shared_bytes; });
  return splits;
}

/// The time of the busiest multiprocessor, counted in cycles.
double estimate_us(const AttentionOperands& operands, const Head& head, const Split& split, const Launch& launch,
                   const Limits& limits) {
  constexpr double kLaunchUs = 2.2, kCyclesPerUs = 1750, kBytesPerCycle = 48, kBlockCycles = 1500;
  constexpr double kBusyTileCycles = 240, kBiasCycles = 90;  // For a tile's start and end, and for each of its steps.
  const int row = head.depth + head.width;
  const double steps = ceil_div(operands.keys.rows, kKeyStep);
  const double blocks = ceil_div(launch.blocks, limits.multiprocessors);
  const int most_resident = std::min(most_attention_warps(head.width, split.tiles) / split.warps(),
                                     limits.shared_bytes / launch.shared_bytes);
  const auto resident = std::min<double>(blocks, most_resident);
  // A step's cycles if the multiprocessor is full, and if a warp waits for each of its own results.
  const double busy_step =
                   row * (0.25 + 0.35 * split.tiles) + (16 + (operands.bias.rows > 0 ? kBiasCycles : 0)) * split.tiles,
               lone_step = 200 + 2.5 * row * split.tiles;
  const double imbalance = 1.0 * round_up(split.warps(), 4) / split.warps();  // Among the four schedulers.
  const double loading = steps * kKeyStep * 2 * row / kBytesPerCycle,
               computing = steps * split.query_warps * busy_step * imbalance;
  const double exposed = loading * std::min(1.0, split.stage_keys / (steps * kKeyStep));
  const double alone = kBlockCycles + exposed + 40 * split.key_warps +
                       std::max({std::ceil(steps / split.key_warps) * lone_step, computing, loading - exposed});
  const double shared =
      std::max(loading, computing) + 0.3 * std::min(loading, computing) + kBusyTileCycles * split.warps() * split.tiles;
  return kLaunchUs + std::max(std::ceil(blocks / resident) * alone, alone + (blocks - 1) * shared) / kCyclesPerUs;
}

Offer tensor_offer(const AttentionOperands& operands, const Head& head, const Split& split, const Limits& limits) {
  const TensorAttention params{operands,
                               Divisor::of(ceil_div(operands.queries.rows, split.queries())),
                               Divisor::of(split.query_warps),
                               split.key_warps,
                               split.stage_keys,
                               split.slots};
  const Launch launch{"attention_mma", text("attention_{}_{}_x{}", head.depth, head.width, split.tiles),
                      int64_t{operands.batch.count} * params.query_blocks.value, split.warps() * kWarpThreads,
                      shared_bytes_of(split, head, operands.keys.rows)};
  return {launch, text(" {}x{} warps, {}x{} keys", split.query_warps, split.key_warps, split.slots, split.stage_keys),
          estimate_us(operands, head, split, launch, limits), binder_of(params)};
}

}  // namespace

void bind_operands(AttentionOperands& operands, const Bindings& bindings) {
  Matrices* inputs[] = {&operands.queries, &operands.keys, &operands.values, &operands.bias};
  for (size_t i = 0; i < bindings.inputs.size(); ++i) inputs[i]->batch.data = pointer_to(bindings.inputs[i]);
  bind_output(operands.output.batch, bindings);
}

Offers offer_attention(const Step& step, const Limits& limits) {
  if (!step.as<Attention>()) return {};
  const AttentionOperands operands = operands_of(step);
  Offers offers{plain_offer(operands, limits)};
  const Head* head = std::ranges::find_if(kHeads, [&](const Head& padded) {
    return operands.keys.columns <= padded.depth && operands.values.columns <= padded.width;
  });
  if (step.precision != Precision::f16 || !limits.has_tensor_cores() || head == std::end(kHeads)) return offers;
  for (const Split& split : splits_of(operands, *head, limits))
    offers.push_back(tensor_offer(operands, *head, split, limits));
  if (limits.has_wgmma() && head->width <= 64) add_warpgroup_offers(offers, operands, head->depth, head->width, limits);
  return offers;
}

}  // namespace anyfer::cuda
