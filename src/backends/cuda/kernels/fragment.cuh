#pragma once

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/params/tensor_convs.hpp"

namespace anyfer::cuda {

/// Fills the tables of rows and of the block's tiles. A barrier must follow.
ANYFER_INLINE void fill_tables(const TiledConv& conv, int first_tile) {
  const int tiles = conv.tiles_from(first_tile);
#pragma unroll 1
  for (int row = blockDim.x - 1 - threadIdx.x; row < conv.rows; row += blockDim.x) shared<Spot>(conv.rows_at)[row] = conv.row_spot(row);
#pragma unroll 1
  for (int turn = threadIdx.x; turn < tiles; turn += blockDim.x) {
    shared<TileEntry>(conv.tiles_at)[turn] = conv.tile_entry(first_tile + turn * conv.tile_stride.value);
  }
}

/// The output channels of a warp.
struct Columns {
  int first;  ///< In the output image.
  int count;  ///< Of those that exist; it may be beyond the warp's.
  const float* bias;
};

/// A thread's share of a warp's 16 x kColumns sums, from the bias to the store. mma.sync and wgmma lay it out alike:
/// sums[4j + 2h + e] is row lane / 4 + 8h and column 8j + 2 (lane % 4) + e. See channel_of_column for the columns' order.
///
/// With kHoldsResidual, the residual is fetched before the products, which hides its latency at the cost of registers.
template <int kColumns, bool kHoldsResidual>
class Fragment {
 public:
  float sums[kColumns / 2];

  ANYFER_INLINE void clear() {
#pragma unroll
    for (float& sum : sums) sum = 0;
  }

  /// `turn` indexes the table of tiles, and `first_row` that of rows.
  ANYFER_INLINE void begin(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    for_each_piece([&]<int kPiece, int kRun>(int channel) {
      float bias[kRun];
      load_constants(bias, columns.bias + channel);
#pragma unroll
      for (int i = 0; i < kRun; ++i) sum(kPiece, 0, i) = copy_of(bias[i]), sum(kPiece, 1, i) = copy_of(bias[i]);
    });
    if (!kHoldsResidual || conv.epilogue.residual_kind == Residual::none || !conv.epilogue.is_vectorised) return;
    const Row rows[] = {{conv, columns, turn, first_row}, {conv, columns, turn, first_row + 8}};
    for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
      const Halves<kRun> run = rows[half].template load_residual<kRun>(conv.epilogue, channel);
#pragma unroll
      for (int i = 0; i < kRun / 2; ++i) held_[kPiece][half].pairs[i] = run.pairs[i];
    });
  }

  /// For a vectorised epilogue. The arguments are those of begin(). It reads no sum until it has called `await_sums`.
  template <class Await>
  ANYFER_INLINE void finish_vectors(const TiledConv& conv, const Columns& columns, int turn, int first_row,
                                    const Await& await_sums) {
    const Epilogue& epilogue = conv.epilogue;
    const Row rows[] = {{conv, columns, turn, first_row}, {conv, columns, turn, first_row + 8}};
    __half* const outputs[] = {static_cast<__half*>(epilogue.output.data) + rows[0].output,
                               static_cast<__half*>(epilogue.output.data) + rows[1].output};
    await_sums();
    if (epilogue.residual_kind == Residual::before_activation) {
      for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
        const Halves<kRun> extra = residual<kPiece, kRun>(epilogue, rows[half], channel, half);
#pragma unroll
        for (int i = 0; i < kRun; ++i) sum(kPiece, half, i) += extra[i];
      });
    }
    with_quick_activation(epilogue.activation, [&](auto activate) {
      for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
        float values[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i) values[i] = activate(sum(kPiece, half, i));
        Halves<kRun> run = Halves<kRun>::of(values);
        if (epilogue.residual_kind == Residual::after_activation) {
          run += residual<kPiece, kRun>(epilogue, rows[half], channel, half);
        }
        run.store_if(channel < rows[half].channels, outputs[half] + channel);
      });
    });
  }

  /// For any epilogue.
  ANYFER_INLINE void finish(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    if (conv.epilogue.is_vectorised) return finish_vectors(conv, columns, turn, first_row, [] {});
    float spilled[kColumns / 2];  // In local memory, which keeps this rare path short.
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) spilled[i] = copy_of(sums[i]);
#pragma unroll 1
    for (int i = 0; i < kColumns / 2; ++i) {
      const Row row(conv, columns, turn, first_row + i / 2 % 2 * 8);
      const int channel = channel_of_column(kColumns, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
      if (channel < row.channels) finish_element(conv.epilogue, row.output + channel, row.residual + channel, spilled[i]);
    }
  }

 private:
  static constexpr int kPieces = (kColumns + 31) / 32;

  /// The thread's pixel among eight rows.
  struct Row {
    uint32_t output, residual;
    int channels;  ///< To be stored: none where the pixel lies outside the image.

    ANYFER_INLINE Row(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
      const Spot tile = shared<TileEntry>(conv.tiles_at)[turn].spot;
      const Spot row = shared<Spot>(conv.rows_at)[first_row + threadIdx.x % kWarpThreads / 4];
      output = tile.output + row.output + columns.first;
      residual = tile.residual + row.residual + columns.first;
      channels = tile.has(row) ? columns.count : 0;
    }

    template <int kRun>
    ANYFER_INLINE Halves<kRun> load_residual(const Epilogue& epilogue, int channel) const {
      return Halves<kRun>::load_if(channel < channels, static_cast<const __half*>(epilogue.residual.data) + residual + channel);
    }
  };

  /// With a plain copy, the compiler leaves the sums where the bias was loaded and moves them for every product.
  ANYFER_INLINE static float copy_of(float value) {
    asm volatile("add.f32 %0, %0, 0f00000000;" : "+f"(value));
    return value;
  }

  /// Element `index` of the thread's run of neighbouring channels in a piece.
  ANYFER_INLINE float& sum(int piece, int half, int index) {
    return sums[16 * piece + index / 2 * 4 + 2 * half + index % 2];
  }

  /// Calls visit<piece, length of the run>(the run's first channel among the warp's).
  template <int kPiece = 0, class Visit>
  ANYFER_INLINE static void for_each_piece(const Visit& visit) {
    constexpr int kRun = piece_width(kColumns, kPiece) / 4;
    visit.template operator()<kPiece, kRun>(32 * kPiece + threadIdx.x % 4 * kRun);
    if constexpr (kPiece + 1 < kPieces) for_each_piece<kPiece + 1>(visit);
  }

  template <class Visit>
  ANYFER_INLINE static void for_each_run(const Visit& visit) {
    for_each_piece([&]<int kPiece, int kRun>(int channel) {
      visit.template operator()<kPiece, kRun>(channel, 0);
      visit.template operator()<kPiece, kRun>(channel, 1);
    });
  }

  template <int kPiece, int kRun>
  ANYFER_INLINE Halves<kRun> residual(const Epilogue& epilogue, const Row& row, int channel, int half) const {
    if constexpr (kHoldsResidual) {
      Halves<kRun> run;
#pragma unroll
      for (int i = 0; i < kRun / 2; ++i) run.pairs[i] = held_[kPiece][half].pairs[i];
      return run;
    } else {
      return row.template load_residual<kRun>(epilogue, channel);
    }
  }

  Vector held_[kPieces][2];
};

}  // namespace anyfer::cuda
