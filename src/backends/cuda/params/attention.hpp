#pragma once

#include "backends/cuda/params/plain_products.hpp"

namespace anyfer::cuda {

struct AttentionOperands {
  Loop batch;
  Matrices queries, keys, values, output;
  Matrices bias;  ///< Without data if there is none.
  float scale = 1;
};

/// A block takes one tile of the output.
struct PlainAttention {
  AttentionOperands operands;
  PlainProduct mixing;  ///< The product of the probabilities and the values.
};

constexpr int kPlainAttentionSharedBytes = kPlainSharedBytes + kPlainTile * kPlainPitch * sizeof(float);

constexpr int kQueryTile = 16;  ///< A warp takes one or two such tiles of queries.
constexpr int kKeyStep = 32;    ///< The keys that a warp takes at once.

/// The most warps in a block. Registers limit it.
ANYFER_HOST_DEVICE constexpr int most_attention_warps(int value_width, int query_tiles) {
  return query_tiles == 2 ? 12 : value_width <= 64 ? 16 : 8;
}

/// A block takes some queries of one batch entry. Keys and values pass through a ring of slots in shared memory, a
/// stage to a slot. Its warps split the queries, and may also split each stage's keys; they then merge their results.
struct TensorAttention {
  AttentionOperands operands;
  Divisor query_blocks, query_warps;
  int key_warps = 1;
  int stage_keys = 0;  ///< A multiple of kKeyStep.
  int slots = 2;       ///< From 2 to 5. Those beyond the number of stages need no memory.
};

constexpr int kGroupThreads = 4 * kWarpThreads;  ///< Of a warpgroup.
constexpr int kGroupTile = 64;                   ///< A warpgroup's queries, and the keys that it takes at once.
constexpr int kMaxAttentionGroups = 4;
constexpr int kMappedBatchRank = 3;

ANYFER_HOST_DEVICE constexpr int attention_group_registers(int value_width) { return value_width == 32 ? 96 : 128; }

/// A block takes some queries of one batch entry. Its warpgroups split those, and may also take turns with the tiles of
/// keys; they then merge their results. Those with the same keys share a ring of slots, which the copy engine fills.
///
/// Shared memory holds the queries and then the rings, with keys and then values in each slot. The results replace
/// those. From `barriers_at` come a barrier and a count of readers for each slot, and a barrier for the queries.
struct WarpgroupAttention {
  static constexpr int kSlotRecordBytes = 16;

  alignas(64) unsigned char maps[3][128];  ///< CUtensorMaps of the queries, keys and values: [batch axes][row][column].
  AttentionOperands operands;
  Divisor query_blocks, query_groups;
  int key_groups = 1, slots = 1;
  int barriers_at = 0;
  bool is_backwards = false;  ///< See Launch.
};

}  // namespace anyfer::cuda
