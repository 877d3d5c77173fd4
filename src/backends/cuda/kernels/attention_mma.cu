// Attention on mma.sync.

#include "backends/cuda/kernels/running_softmax.cuh"

namespace anyfer::cuda {
namespace {

template <int kDepth, int kWidth, int kTiles>
struct WarpQueries : RunningSoftmax<kWidth, kTiles> {
  uint32_t queries[kTiles][kDepth / 16][4];

  ANYFER_INLINE void load(int first_row) {
#pragma unroll
    for (int i = 0; i < kTiles * kDepth / 16; ++i) {
      load_left<kDepth, true>(queries[i % kTiles][i / kTiles], 0, first_row + i % kTiles * kQueryTile, i / kTiles * 16);
    }
  }

  /// Takes in kSquares * 16 keys and values, whose first rows are at these bytes of shared memory.
  template <int kSquares>
  ANYFER_INLINE void attend(int keys, int values, const AttentionOperands& operands, const Matrix& bias,
                            int first_query, int first_key) {
    SquareSums scores[kTiles][kSquares];
#pragma unroll
    for (int i = 0; i < kDepth / 16 * kSquares; ++i) {
      uint32_t right[4];
      load_right<kDepth, true>(right, keys, i % kSquares * 16, i / kSquares * 16);
      for (int tile = 0; tile < kTiles; ++tile)
        scores[tile][i % kSquares].add_product(queries[tile][i / kSquares], right);
    }

    float factor = operands.scale * kLog2E;
    const int keys_left = operands.keys.rows - first_key;
    const auto add_bias = [&](const auto* data) {
      for_each_score(scores, [&](float& score, int tile, int i, int key) {
        const int query = min(first_query + tile * kQueryTile + SquareSums::row_of(i), operands.queries.rows - 1);
        const float term = data[bias.offset(query, first_key + min(key, keys_left - 1))];
        score = fmaxf(fmaf(score, factor, term * kLog2E), -FLT_MAX);  // Masks hold the lowest float, which overflows.
      });
      factor = 1;
    };
    if (const Strided& terms = operands.bias.batch; terms.data) {
      terms.dtype == DType::f32 ? add_bias(static_cast<const float*>(terms.data))
                                : add_bias(static_cast<const __half*>(terms.data));
    }
    this->weigh(scores, factor, keys_left);

#pragma unroll
    for (int square = 0; square < kSquares; ++square) {
      uint32_t weights[kTiles][4];
      for (int tile = 0; tile < kTiles; ++tile) pack_as_left(weights[tile], scores[tile][square]);
#pragma unroll
      for (int column = 0; column < kWidth / 16; ++column) {
        uint32_t right[4];
        load_right<kWidth, false>(right, values, column * 16, square * 16);
        for (int tile = 0; tile < kTiles; ++tile) this->mixed[tile][column].add_product(weights[tile], right);
      }
    }
  }
};

/// Shared memory holds the block's queries and then the slots, each with keys and then values. The results replace all.
template <int kDepth, int kWidth, int kTiles>
ANYFER_INLINE void attend_block(const TensorAttention& params) {
  const AttentionOperands& operands = params.operands;
  const int block_queries = params.query_warps.value * kTiles * kQueryTile;
  int entry = blockIdx.x, key_warp = warp_number();
  const int first_query = params.query_blocks.take(entry) * block_queries;
  const int own_row = params.query_warps.take(key_warp) * kTiles * kQueryTile;
  const Index index = operands.batch.index(entry);
  const Matrix queries(operands.queries, index), keys(operands.keys, index), values(operands.values, index);
  const Matrix bias(operands.bias, index), output(operands.output, index);
  const int key_count = operands.keys.rows, stage_keys = params.stage_keys, ahead = (params.slots - 1) * stage_keys;
  const int key_bytes = tile_bytes(stage_keys, kDepth), slot_bytes = key_bytes + tile_bytes(stage_keys, kWidth);
  const int first_slot = tile_bytes(block_queries, kDepth), last_slot = first_slot + (params.slots - 1) * slot_bytes;
  const bool has_queries = first_query + own_row < operands.queries.rows;

  uint32_t* const overflow = operands.output.batch.overflow;  // A mean of values cannot pass their own range.

  WarpQueries<kDepth, kWidth, kTiles> warp;
  wait_for_inputs();
  copy_tile<kDepth>(0, queries, overflow, first_query, block_queries);
  // Each round fills one slot, and reads the next, which is the oldest.
  for (int stage = -ahead, slot = first_slot; stage < key_count; stage += stage_keys) {
    if (stage >= 0) {
      wait_for_copies(params.slots - 2);
      __syncthreads();
    }
    if (const int next = stage + ahead; next < key_count) {
      const int rows = min(stage_keys, (key_count - next + kKeyStep - 1) & -kKeyStep);
      copy_tile<kDepth>(slot, keys, overflow, next, rows);
      copy_tile<kWidth>(slot + key_bytes, values, overflow, next, rows);
    }
    commit_copies();
    slot = slot == last_slot ? first_slot : slot + slot_bytes;
    if (stage < 0 || !has_queries) continue;
    if (stage == 0) warp.load(own_row);
    const int end = min(stage_keys, key_count - stage);
#pragma unroll 1
    for (int key = key_warp * kKeyStep; key < end; key += params.key_warps * kKeyStep) {
      const int key_rows = slot + tile_bytes(key, kDepth), value_rows = slot + key_bytes + tile_bytes(key, kWidth);
      // Kernels with one tile serve small problems, where less code gains more than a shorter last step.
      if (kTiles > 1 && end - key <= 16) {
        warp.template attend<1>(key_rows, value_rows, operands, bias, first_query + own_row, stage + key);
      } else {
        warp.template attend<kKeyStep / 16>(key_rows, value_rows, operands, bias, first_query + own_row, stage + key);
      }
    }
  }
  __syncthreads();
  warp.publish(key_warp * block_queries + own_row);
  __syncthreads();
  store_results<kWidth>(output, first_query, block_queries, params.key_warps);
}

}  // namespace

#define ANYFER_ATTENTION(depth, width, tiles)                                    \
  ANYFER_KERNEL(most_attention_warps(width, tiles) * kWarpThreads, 1)            \
  attention_##depth##_##width##_x##tiles(ANYFER_PARAMS TensorAttention params) { \
    attend_block<depth, width, tiles>(params);                                   \
  }

ANYFER_ATTENTION(32, 32, 1)
ANYFER_ATTENTION(32, 32, 2)
ANYFER_ATTENTION(32, 64, 1)
ANYFER_ATTENTION(32, 64, 2)
ANYFER_ATTENTION(64, 64, 1)
ANYFER_ATTENTION(64, 64, 2)
ANYFER_ATTENTION(80, 80, 1)
ANYFER_ATTENTION(96, 96, 1)
ANYFER_ATTENTION(128, 128, 1)

}  // namespace anyfer::cuda
