#pragma once

// What the attention kernels on tensor cores share. Scores live only in registers: each query keeps running sums of its
// weights and of its weighted values, relative to a reference score that rises as larger ones are met (Dao and others,
// 2022).

#include <cfloat>
#include <numbers>

#include "backends/cuda/kernels/matrix_tiles.cuh"
#include "backends/cuda/params/attention.hpp"

namespace anyfer::cuda {

constexpr float kLog2E = std::numbers::log2e_v<float>;
/// The reference rises only when a weight would pass 2 to this power, which spares most steps from rescaling the sums.
constexpr float kHeadroom = 8;

ANYFER_INLINE float power_of_two(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Sums have the very layout of a left operand.
ANYFER_INLINE void pack_as_left(uint32_t (&left)[4], const SquareSums& sums) {
  const Vector packed = Vector::of(sums.at);
  for (int i = 0; i < 4; ++i) left[i] = packed.pairs[i];
}

/// Calls visit(score, tile, its index in its square, its key).
template <int kTiles, int kSquares, class Visit>
ANYFER_INLINE void for_each_score(SquareSums (&scores)[kTiles][kSquares], const Visit& visit) {
#pragma unroll
  for (int i = 0; i < kTiles * kSquares * 8; ++i) {
    const int tile = i / 8 / kSquares, square = i / 8 % kSquares;
    visit(scores[tile][square].at[i % 8], tile, i % 8, square * 16 + SquareSums::column_of(i % 8));
  }
}

/// What a warp knows of its queries. Index [tile][half] is one query, which four neighbouring lanes share.
template <int kWidth, int kTiles>
struct RunningSoftmax {
  SquareSums mixed[kTiles][kWidth / 16];
  float reference[kTiles][2];   ///< In powers of two, like all that it is compared with.
  float total[kTiles][2] = {};  ///< This lane's part.

  ANYFER_INLINE RunningSoftmax() {
    for (auto& tile : reference) tile[0] = tile[1] = -FLT_MAX;
  }

  /// Turns scores, which `factor` makes powers of two, into weights. Only those of the first `keys` count.
  template <int kSquares>
  ANYFER_INLINE void weigh(SquareSums (&scores)[kTiles][kSquares], float factor, int keys) {
    if (keys < kSquares * 16) {
      for_each_score(scores, [&](float& score, int, int, int key) { score = key < keys ? score : -INFINITY; });
    }
    float largest[kTiles][2];
    for (auto& tile : largest) tile[0] = tile[1] = -INFINITY;
    for_each_score(scores, [&](float score, int tile, int i, int) {
      float& found = largest[tile][SquareSums::half_of(i)];
      found = fmaxf(found, score);
    });
    raise_references(largest, factor);
    for_each_score(scores, [&](float& score, int tile, int i, int) {
      score = power_of_two(fmaf(score, factor, -reference[tile][SquareSums::half_of(i)]));
      total[tile][SquareSums::half_of(i)] += score;
    });
  }

  ANYFER_INLINE void raise_references(const float (&largest)[kTiles][2], float factor) {
    bool must = false;
    for (int i = 0; i < kTiles * 2; ++i)
      must |= fmaf(largest[i / 2][i % 2], factor, -reference[i / 2][i % 2]) > kHeadroom;
    if (!__any_sync(kWholeWarp, must)) return;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      float shrink[2];
      for (int half = 0; half < 2; ++half) {
        float raised = fmaxf(reference[tile][half], largest[tile][half] * factor);
        for (int distance : {1, 2}) raised = fmaxf(raised, __shfl_xor_sync(kWholeWarp, raised, distance));
        shrink[half] = power_of_two(reference[tile][half] - raised);
        reference[tile][half] = raised;
        total[tile][half] *= shrink[half];
      }
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) mixed[tile][i / 8].at[i % 8] *= shrink[SquareSums::half_of(i % 8)];
    }
  }

  /// Writes each query's mean value to a row of the tile at byte 0, and its reference and total to that row's spare
  /// vector.
  ANYFER_INLINE void publish(int first_row) const {
#pragma unroll
    for (int i = 0; i < kTiles * 2; ++i) {
      const int tile = i / 2, half = i % 2;
      const int row = tile_bytes(first_row + tile * kQueryTile + SquareSums::row_of(2 * half), kWidth);
      float sum = total[tile][half];
      for (int distance : {1, 2}) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
      const float inverse = sum == 0 ? 0 : __fdividef(1, sum);  // A warp may have had no keys.
      *shared<float2>(row + 2 * kWidth) = {reference[tile][half], sum};
#pragma unroll
      for (int column = 0; column < kWidth; column += 8) {
        const float* pair = mixed[tile][column / 16].at + column / 8 % 2 * 4 + 2 * half;
        *shared<__half2>(row + 2 * (column + SquareSums::column_of(0))) =
            __floats2half2_rn(pair[0] * inverse, pair[1] * inverse);
      }
    }
  }
};

/// A vector of one query's result, from the means that `parts` warps published `distance` bytes apart.
template <int kWidth>
ANYFER_INLINE Vector merged(int row, int column, int parts, int distance) {
  if (parts == 1) return *shared<Vector>(row + 2 * column);
  const int end = row + parts * distance;
  float reference = -FLT_MAX, total = 0, sums[kVectorHalves] = {};
#pragma unroll 2
  for (int at = row; at < end; at += distance) reference = fmaxf(reference, *shared<float>(at + 2 * kWidth));
#pragma unroll 2
  for (int at = row; at < end; at += distance) {
    const float2 part = *shared<float2>(at + 2 * kWidth);
    const Vector means = *shared<Vector>(at + 2 * column);
    const float weight = part.y * power_of_two(part.x - reference);
    total += weight;
    for (int i = 0; i < kVectorHalves; ++i) sums[i] += weight * means[i];
  }
  const float inverse = __fdividef(1, total);
  for (float& sum : sums) sum *= inverse;
  return Vector::of(sums);
}

template <int kWidth>
ANYFER_INLINE void store_results(const Matrix& output, int first_query, int block_queries, int parts) {
  constexpr unsigned kVectors = kWidth / kVectorHalves;
  const unsigned count = min(block_queries, output.all.rows - first_query) * kVectors;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    const int row = i / kVectors, column = i % kVectors * kVectorHalves;
    if (column >= output.all.columns) continue;
    const Vector result = merged<kWidth>(tile_bytes(row, kWidth), column, parts, tile_bytes(block_queries, kWidth));
    if (output.all.has_row_vectors) {
      result.store(output.all.batch.data, output.offset(first_query + row, column));
      continue;
    }
    if (output.all.has_row_pairs) {
      __half* to = static_cast<__half*>(output.all.batch.data) + output.offset(first_query + row, column);
      for (int k = 0; k < kVectorHalves; k += 2)
        Halves<2>{result.pairs[k / 2]}.store_if(column + k < output.all.columns, to + k);
      continue;
    }
#pragma unroll
    for (int k = 0; k < kVectorHalves; ++k) {
      if (column + k < output.all.columns) output.store(first_query + row, column + k, result[k]);
    }
  }
}

}  // namespace anyfer::cuda
