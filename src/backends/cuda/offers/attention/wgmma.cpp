#include <algorithm>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/offers/attention/attention.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

// clang-format off
ANYFER_COSTS(GroupAttentionCosts,
  launch, byte,
  wave, lone_step, merge,      // What a warpgroup waits for.
  group, step, bias, copied);  // How long it occupies the multiprocessor.

constexpr GroupAttentionCosts kGroupAttentionCosts{
    .launch = 0.116, .byte = 3.43e-07, .wave = 0.963, .lone_step = 0.936, .merge = 0.358, .group = 0.441, .step = 0.297,
    .bias = 0.394, .copied = 1.19e-05};
// clang-format on

bool suits_copy_engine(const Matrices& matrices) {
  return matrices.has_row_vectors && (matrices.row_stride > 0 || matrices.rows == 1) &&
         std::ranges::min(matrices.batch.strides) >= 0;
}

void encode_map(unsigned char (&map)[sizeof(CUtensorMap)], const Matrices& matrices, const Loop& batch, int columns) {
  const auto bytes = [](int64_t stride) { return std::max<cuuint64_t>(2 * stride, kVectorBytes); };
  cuuint64_t sizes[2 + kMappedBatchRank] = {static_cast<cuuint64_t>(matrices.columns),
                                            static_cast<cuuint64_t>(matrices.rows)};
  cuuint64_t strides[1 + kMappedBatchRank] = {bytes(matrices.row_stride)};
  for (int axis = 0; axis < kMappedBatchRank; ++axis) {
    sizes[2 + axis] = matrices.batch.strides[axis] == 0 ? 1 : batch.lengths[axis].value;
    strides[1 + axis] = bytes(matrices.batch.strides[axis]);
  }
  const cuuint32_t box[] = {static_cast<cuuint32_t>(columns), kGroupTile, 1, 1, 1}, spacings[] = {1, 1, 1, 1, 1};
  check(driver().cuTensorMapEncodeTiled(reinterpret_cast<CUtensorMap*>(map), CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                                        std::size(sizes), matrices.batch.data, sizes, strides, box, spacings,
                                        CU_TENSOR_MAP_INTERLEAVE_NONE,
                                        columns == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
                                        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a matrix to the copy engine");
}

CostFormula cost_of(const WarpgroupAttention& params, const Launch& launch, int depth, int width,
                    const Limits& limits) {
  const AttentionOperands& operands = params.operands;
  const int64_t blocks = ceil_div(launch.blocks, limits.multiprocessors);
  const int resident = std::min(kMultiprocessorRegisters / (attention_group_registers(width) * launch.threads),
                                limits.multiprocessor_shared_bytes / (launch.shared_bytes + 1024));
  const double waves = std::max(1.0, 1.0 * blocks / resident), tiles = ceil_div(operands.keys.rows, kGroupTile);
  const double lone_steps = std::ceil(tiles / params.key_groups), query_tiles = blocks * params.query_groups.value;
  const double steps = query_tiles * (tiles - ((operands.keys.rows - 1) % kGroupTile < 16 ? 0.6 : 0));
  const double key_bytes = 2.0 * operands.keys.rows * (operands.keys.columns + operands.values.columns);
  const double query_bytes = 2.0 * operands.queries.rows * (operands.queries.columns + operands.values.columns);
  const double size = (depth + width + 128) / 256.0, biased = operands.bias.rows > 0 ? 1 : 0;
  return CostFormula::of(
      "kGroupAttentionCosts", kGroupAttentionCosts,
      [=, key_groups = params.key_groups,
       bytes = operands.batch.count * (key_bytes + query_bytes)](const GroupAttentionCosts& cost) {
        const double waiting = waves * (cost.wave + lone_steps * (cost.lone_step * size + 2 * biased * cost.bias) +
                                        (key_groups - 1) * cost.merge);
        const double busy = query_tiles * key_groups * cost.group + steps * (cost.step * size + biased * cost.bias);
        return cost.launch + overlapped(waiting, cost.wave + busy,
                                        cost.wave + std::max(bytes * cost.byte, blocks * key_bytes * cost.copied));
      });
}

}  // namespace

void add_warpgroup_offers(Offers& offers, const AttentionOperands& operands, int depth, int width,
                          const Limits& limits) {
  if (operands.batch.rank > kMappedBatchRank || !suits_copy_engine(operands.queries) ||
      !suits_copy_engine(operands.keys) || !suits_copy_engine(operands.values) ||
      (operands.bias.rows > 0 && operands.bias.column_stride != 1)) {
    return;
  }
  const int query_tiles = ceil_div(operands.queries.rows, kGroupTile),
            key_tiles = ceil_div(operands.keys.rows, kGroupTile);
  for (int query_groups = 1; query_groups <= std::min(query_tiles, kMaxAttentionGroups); ++query_groups) {
    for (int key_groups = 1; key_groups <= std::min(key_tiles, kMaxAttentionGroups / query_groups); ++key_groups) {
      // The rings of all the blocks that the registers allow must fit.
      const int slots = std::min<int>(ceil_div(key_tiles, key_groups), query_groups == 1 ? 2 : 4);
      const int tiles_bytes = 2 * kGroupTile * (query_groups * depth + key_groups * slots * (depth + width));
      const WarpgroupAttention params{
          .operands = operands,
          .query_blocks = Divisor::of(ceil_div(query_tiles, query_groups)),
          .query_groups = Divisor::of(query_groups),
          .key_groups = key_groups,
          .slots = slots,
          .barriers_at = std::max(tiles_bytes, tile_bytes(query_groups * key_groups * kGroupTile, width))};
      const Launch launch{"attention_wgmma",
                          text("attention_wgmma_{}_{}", depth, width),
                          int64_t{operands.batch.count} * params.query_blocks.value,
                          query_groups * key_groups * kGroupThreads,
                          params.barriers_at + (key_groups * slots + 1) * WarpgroupAttention::kSlotRecordBytes,
                          offsetof(WarpgroupAttention, is_backwards)};
      const auto bind = [=](const Bindings& bindings) {
        WarpgroupAttention bound = params;
        bind_operands(bound.operands, bindings);
        encode_map(bound.maps[0], bound.operands.queries, bound.operands.batch, depth);
        encode_map(bound.maps[1], bound.operands.keys, bound.operands.batch, depth);
        encode_map(bound.maps[2], bound.operands.values, bound.operands.batch, width);
        return bytes_of(bound);
      };
      offers.push_back(fitted_offer(launch, text(" {}x{} groups", query_groups, key_groups),
                                    cost_of(params, launch, depth, width, limits), without_weights(bind)));
    }
  }
}

}  // namespace anyfer::cuda
