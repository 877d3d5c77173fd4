// Attention on Hopper's warpgroup products. A warpgroup waits for each of its products, while the multiprocessor's
// others take their exponentials.

#include "backends/cuda/kernels/hopper.cuh"
#include "backends/cuda/kernels/running_softmax.cuh"

namespace anyfer::cuda {

// NOLINTBEGIN(misc-use-internal-linkage): nvcc would then warn of the overloads for bytes, which go unused.
ANYFER_DEFINE_PRODUCT(16)
ANYFER_DEFINE_PRODUCT(64)
ANYFER_DEFINE_REGISTER_PRODUCT(32)
ANYFER_DEFINE_REGISTER_PRODUCT(64)
// NOLINTEND(misc-use-internal-linkage)

namespace {

template <int kSquares>
ANYFER_INLINE auto& as_sums(SquareSums (&squares)[kSquares]) {
  return reinterpret_cast<float (&)[kSquares * 8]>(squares);
}

template <int kSquares>
ANYFER_INLINE void pin_squares(SquareSums (&squares)[kSquares]) {
#pragma unroll
  for (int i = 0; i < kSquares * 8; ++i) asm volatile("" : "+f"(squares[i / 8].at[i % 8])::"memory");
}

/// A tile as the copy engine leaves it: rows of 64 or 128 bytes, swizzled in groups of eight.
template <int kColumns>
ANYFER_INLINE Descriptor tile_at(uint32_t address) {
  return Descriptor::swizzled(address, kColumns | (kColumns == 64 ? 1U : 2U) << 30);
}

/// Copies kGroupTile rows of a matrix. What lies outside it arrives as zeros.
ANYFER_INLINE void copy_rows(uint32_t to, const void* map, const Matrices& from, const Index& index, int row,
                             Barrier done) {
  const auto at = [&](int axis) { return from.batch.strides[axis] == 0 ? 0 : index.at[axis]; };
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5, %6}], "
      "[%7];" ::"r"(to),
      "l"(map), "r"(0), "r"(row), "r"(at(0)), "r"(at(1)), "r"(at(2)), "r"(done.address)
      : "memory");
}

/// Takes in kSquares * 16 keys, of which `keys` exist, and their values. `bias_rows` are the offsets of the bias for
/// the first of them and this thread's two queries.
template <int kDepth, int kWidth, int kSquares>
ANYFER_INLINE void attend(RunningSoftmax<kWidth, 1>& softmax, const AttentionOperands& operands, uint32_t queries,
                          uint32_t slot, Barrier filled, int parity, int keys, int2 bias_rows, bool has_queries) {
  SquareSums scores[1][kSquares];
  const Strided& bias = operands.bias.batch;
  const auto start_from_bias = [&](const auto* data) {
    const float share = __fdividef(1, operands.scale);
    for_each_score(scores, [&](float& score, int, int i, int key) {
      const auto* row = data + (SquareSums::half_of(i) == 0 ? bias_rows.x : bias_rows.y);
      score = key < keys ? static_cast<float>(row[key]) * share : 0;
    });
  };
  if (bias.data && has_queries) {
    bias.dtype == DType::f32 ? start_from_bias(static_cast<const float*>(bias.data))
                             : start_from_bias(static_cast<const __half*>(bias.data));
  }
  filled.wait(parity);
  pin_squares(scores[0]);
  begin_products();
#pragma unroll
  for (int depth = 0; depth < kDepth; depth += 16) {
    start_product(as_sums(scores[0]), tile_at<kDepth>(queries).plus_bytes(2 * depth),
                  tile_at<kDepth>(slot).plus_bytes(2 * depth));
  }
  commit_products();
  wait_for_products<0>();
  pin_squares(scores[0]);

  if (has_queries) {
    float factor = operands.scale * kLog2E;
    if (bias.data) {  // Masks hold the lowest float, which overflows.
      for_each_score(scores, [&](float& score, int, int, int) { score = fmaxf(score * factor, -FLT_MAX); });
      factor = 1;
    }
    softmax.weigh(scores, factor, keys);
  }
  uint32_t weights[kSquares][4];
  for (int square = 0; square < kSquares; ++square) {
    pack_as_left(weights[square], scores[0][square]);
    pin(reinterpret_cast<int (&)[4]>(weights[square]));
  }
  pin_squares(softmax.mixed[0]);
  begin_products();
#pragma unroll
  for (int square = 0; square < kSquares; ++square) {
    start_product<true>(as_sums(softmax.mixed[0]), weights[square],
                        tile_at<kWidth>(slot).plus_bytes(2 * (kGroupTile * kDepth + square * 16 * kWidth)));
  }
  commit_products();
  wait_for_products<0>();
  pin_squares(softmax.mixed[0]);
}

template <int kDepth, int kWidth>
ANYFER_INLINE void attend_block(const WarpgroupAttention& params) {
  constexpr int kKeyBytes = 2 * kGroupTile * kDepth, kSlotBytes = kKeyBytes + 2 * kGroupTile * kWidth;
  constexpr int kRecordBytes = WarpgroupAttention::kSlotRecordBytes;
  const AttentionOperands& operands = params.operands;
  const int query_groups = params.query_groups.value, block_queries = query_groups * kGroupTile;
  const int warp = warp_number(), all_slots = params.key_groups * params.slots;
  int entry = params.is_backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x, key_group = warp / 4;
  const int first_query = params.query_blocks.take(entry) * block_queries;
  const int query_group = params.query_groups.take(key_group);
  const int own_row = query_group * kGroupTile + warp % 4 * kQueryTile;
  const Index index = operands.batch.index(entry);
  const int key_count = operands.keys.rows, key_spacing = params.key_groups * kGroupTile;
  const int first_slot = key_group * params.slots;
  const auto barrier_of = [&](int slot) { return Barrier{shared_address(params.barriers_at + slot * kRecordBytes)}; };
  const auto readers_of = [&](int slot) {
    return shared<unsigned>(params.barriers_at + slot * kRecordBytes + Barrier::kBytes);
  };
  const auto address_of = [&](int slot) { return shared_address(query_groups * kKeyBytes + slot * kSlotBytes); };
  const auto fill = [&](int slot, int key) {
    barrier_of(slot).arrive_expecting(kSlotBytes);
    copy_rows(address_of(slot), params.maps[1], operands.keys, index, key, barrier_of(slot));
    copy_rows(address_of(slot) + kKeyBytes, params.maps[2], operands.values, index, key, barrier_of(slot));
  };

  if (threadIdx.x <= all_slots) {
    barrier_of(threadIdx.x).initialise(1);
    *readers_of(threadIdx.x) = 0;
    publish_shared_memory();
  }
  if (warp == 1 && elect_one()) {
    for (const auto& map : params.maps) prefetch_map(map);
  }
  const Matrix bias(operands.bias, index), output(operands.output, index);
  const auto bias_row = [&](int half) {
    return bias.offset(min(first_query + own_row + SquareSums::row_of(2 * half), operands.queries.rows - 1), 0);
  };
  const int2 bias_rows{bias_row(0), bias_row(1)};
  const bool has_queries = first_query + own_row < operands.queries.rows;
  RunningSoftmax<kWidth, 1> softmax;
  __syncthreads();

  wait_for_inputs();
  if (warp == 1 && elect_one()) {
    barrier_of(all_slots).arrive_expecting(query_groups * kKeyBytes);
    for (int group = 0; group < query_groups; ++group) {
      copy_rows(shared_address(group * kKeyBytes), params.maps[0], operands.queries, index,
                first_query + group * kGroupTile, barrier_of(all_slots));
    }
  }
  if (own_row == 0 && elect_one()) {
    for (int slot = 0, key = key_group * kGroupTile; slot < params.slots && key < key_count; ++slot, key += key_spacing)
      fill(first_slot + slot, key);
  }
  __syncwarp();
  barrier_of(all_slots).wait(0);
  const uint32_t queries = shared_address(query_group * kKeyBytes);
#pragma unroll 1
  for (int key = key_group * kGroupTile, slot = first_slot, parity = 0; key < key_count; key += key_spacing) {
    const int keys = key_count - key;
    const int2 bias_at{bias_rows.x + key, bias_rows.y + key};
    if (keys <= 16) {
      attend<kDepth, kWidth, 1>(softmax, operands, queries, address_of(slot), barrier_of(slot), parity, keys, bias_at,
                                has_queries);
      break;
    }
    attend<kDepth, kWidth, kGroupTile / 16>(softmax, operands, queries, address_of(slot), barrier_of(slot), parity,
                                            keys, bias_at, has_queries);
    // The last warp to leave a slot has it filled again, so none waits for another.
    const int next = key + params.slots * key_spacing;
    const unsigned others = 4 * query_groups - 1;
    if (next < key_count && elect_one() && atomicInc(readers_of(slot), others) == others) fill(slot, next);
    __syncwarp();
    if (++slot == first_slot + params.slots) slot = first_slot, parity ^= 1;
  }
  __syncthreads();
  softmax.publish(key_group * block_queries + own_row);
  __syncthreads();
  store_results<kWidth>(output, first_query, block_queries, params.key_groups);
}

}  // namespace

#define ANYFER_ATTENTION(depth, width)                                             \
  extern "C" __global__ void __maxnreg__(attention_group_registers(width))         \
      attention_wgmma_##depth##_##width(ANYFER_PARAMS WarpgroupAttention params) { \
    attend_block<depth, width>(params);                                            \
  }

ANYFER_ATTENTION(32, 32)
ANYFER_ATTENTION(32, 64)
ANYFER_ATTENTION(64, 64)

}  // namespace anyfer::cuda
