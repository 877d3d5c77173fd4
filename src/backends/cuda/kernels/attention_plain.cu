// Attention in true f32, on no more than any GPU has. It goes through the keys a tile at a time, and keeps its sums
// relative to the largest score so far.

#include <cfloat>

#include "backends/cuda/kernels/matrix.cuh"
#include "backends/cuda/kernels/plain_tile.cuh"
#include "backends/cuda/params/attention.hpp"

namespace anyfer::cuda {

ANYFER_KERNEL(kPlainThreads) attention_plain(ANYFER_PARAMS PlainAttention params) {
  constexpr int kRowThreads = kPlainTile / kShare;  // These neighbours hold the same rows.
  const AttentionOperands& operands = params.operands;
  const Tile tile(params.mixing);
  const Index index = operands.batch.index(tile.product);
  const Matrix queries(operands.queries, index), keys(operands.keys, index), values(operands.values, index);
  const Matrix bias(operands.bias, index), output(operands.output, index);
  const PlainProduct scoring{operands.queries.rows, operands.keys.rows, operands.keys.columns};
  auto* weights = shared<float[kPlainPitch]>(kPlainSharedBytes);  // [query][key]
  const int row = Tile::summed_row(), column = Tile::summed_column();

  float mixed[kShare][kShare] = {}, totals[kShare] = {}, largest[kShare];
  for (float& score : largest) score = -FLT_MAX;
  wait_for_inputs();
  for (int first = 0; first < scoring.columns; first += kPlainTile) {
    Tile key_tile = tile;
    key_tile.first_column = first;
    float scores[kShare][kShare] = {};
    add_tile_product(
        scoring, key_tile, [&](int i, int depth) { return queries.load(tile.loaded_row(i), depth); },
        [&](int depth, int key) { return keys.load(key, depth); }, scores);
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const int query = min(tile.first_row + row + i, scoring.rows - 1);
      float raised = largest[i];
      for (int k = 0; k < kShare; ++k) {
        const int key = first + column + k;
        const float term = key >= scoring.columns ? -INFINITY : operands.bias.batch.data ? bias.load(query, key) : 0;
        raised = fmaxf(raised, scores[i][k] = scores[i][k] * operands.scale + term);
      }
      for (int d = 1; d < kRowThreads; d *= 2) raised = fmaxf(raised, __shfl_xor_sync(kWholeWarp, raised, d));
      const float shrink = expf(largest[i] - raised);
      largest[i] = raised;
      totals[i] *= shrink;
      for (int k = 0; k < kShare; ++k) {
        mixed[i][k] *= shrink;
        totals[i] += weights[row + i][column + k] = expf(scores[i][k] - raised);
      }
    }
    __syncthreads();
    add_tile_product(
        {scoring.rows, params.mixing.columns, min(kPlainTile, scoring.columns - first)}, tile,
        [&](int i, int key) { return weights[tile.loaded_row(i) - tile.first_row][key]; },
        [&](int key, int at) { return values.load(first + key, at); }, mixed);
  }
#pragma unroll
  for (int i = 0; i < kShare; ++i) {
    for (int d = 1; d < kRowThreads; d *= 2) totals[i] += __shfl_xor_sync(kWholeWarp, totals[i], d);
    for (float& sum : mixed[i]) sum /= totals[i];
  }
  store_tile(params.mixing, tile, mixed, [&](int query, int at, float mean) { output.store(query, at, mean); });
}

}  // namespace anyfer::cuda
