#pragma once

#include "backends/cuda/kernels/ending.cuh"
#include "backends/cuda/params/tensor_convs.hpp"

namespace anyfer::cuda {

// A barrier must follow each of these.
ANYFER_INLINE void fill_row_table(const TiledConv& conv) {
#pragma unroll 1
  for (int row = threadIdx.x; row < conv.rows; row += blockDim.x) shared<Spot>(conv.rows_at)[row] = conv.row_spot(row);
}

/// The last threads do it, as the first have other tables to fill.
template <bool kHasBorders = false>
ANYFER_INLINE void fill_tile_table(const TiledConv& conv, int first_tile, int tiles, int threads) {
#pragma unroll 1
  for (int turn = threads - 1 - static_cast<int>(threadIdx.x); turn >= 0 && turn < tiles; turn += threads) {
    shared<TileEntry>(conv.tiles_at)[turn] = conv.tile_entry<kHasBorders>(first_tile + turn * conv.tile_stride.value);
  }
}

/// The output channels of a warp.
struct Columns {
  int first;  ///< In the output image.
  int count;  ///< Of those that exist; it may be beyond the warp's.
  const float* bias;
  int in_table = 0;         ///< Of the block's scales, for an integer convolution.
  bool has_borders = true;  ///< Not for the second convolution of a chain.
};

/// The thread's pixel among eight rows.
struct TileRow {
  uint32_t output, residual;
  int channels;  ///< To be stored: none where the pixel lies outside the image.

  TileRow() = default;
  ANYFER_INLINE TileRow(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    const Spot tile = shared<TileEntry>(conv.tiles_at)[turn].spot;
    const Spot row = shared<Spot>(conv.rows_at)[first_row + threadIdx.x % kWarpThreads / 4];
    output = tile.output + row.output + columns.first;
    residual = tile.residual + row.residual + columns.first;
    channels = tile.has(row) ? columns.count : 0;
  }

  ANYFER_INLINE const __half* residual_at(const Epilogue& epilogue, int channel) const {
    return static_cast<const __half*>(epilogue.residual.data) + residual + channel;
  }

  template <int kRun>
  ANYFER_INLINE Halves<kRun> load_residual(const Epilogue& epilogue, int channel) const {
    return Halves<kRun>::load_if(channel < channels, residual_at(epilogue, channel));
  }
};

/// Brings a warp's residual into the L2 cache, so many channels of each pixel.
ANYFER_INLINE void prefetch_residual(const TiledConv& conv, const Columns& columns, int channels, int turn,
                                     int first_row) {
  const Epilogue& epilogue = conv.epilogue;
  if (epilogue.residual_kind == Residual::none) return;
  constexpr int kSpacing = 64;
  const int size = size_of(epilogue.residual.dtype);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const TileRow row(conv, columns, turn, first_row + 8 * half);
    const char* start = static_cast<const char*>(epilogue.residual.data) + size_t{row.residual} * size;
#pragma unroll 1
    for (int at = threadIdx.x % 4 * kSpacing; at < min(row.channels, channels) * size; at += 4 * kSpacing)
      prefetch(start + at);
  }
}

template <int kColumns>
ANYFER_INLINE void decode(const TiledConv& conv, Sums<kColumns>& logits, const Columns& columns, int turn,
                          int first_row) {
  const Image& output = conv.epilogue.output;
  const auto pixel = [&](int row_in_warp) {
    const TileRow row(conv, {0, conv.ending.channels - columns.first}, turn, first_row + row_in_warp);
    return FloatPixel{static_cast<float*>(output.data) + static_cast<int>(row.output), row.channels};
  };
  decode(conv.ending, logits, {pixel(0), pixel(8)}, columns.first, output.channel_stride);
}

/// Calls finish(output offset, residual offset, sum) for each sum that exists. The sums go to local memory, which keeps
/// this rare path short.
template <int kCount, class Finish>
ANYFER_INLINE void for_each_element(const float (&sums)[kCount], const TiledConv& conv, const Columns& columns,
                                    int turn, int first_row, const Finish& finish) {
#pragma unroll 1
  for (int i = 0; i < kCount; ++i) {
    const TileRow row(conv, columns, turn, first_row + i / 2 % 2 * 8);
    const int channel = channel_of_column(2 * kCount, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
    if (channel < row.channels) finish(row.output + channel, row.residual + channel, sums[i]);
  }
}

/// Sums on their way from the bias to the output.
///
/// With kHoldsResidual, the residual is loaded before the products, which hides its latency at the cost of registers.
template <int kColumns, bool kHoldsResidual>
class Fragment : public Sums<kColumns> {
 public:
  using Base = Sums<kColumns>;

  /// `turn` indexes the table of tiles, and `first_row` that of rows.
  ANYFER_INLINE void begin(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    this->start_at(columns.bias);
    if (conv.epilogue.residual_kind == Residual::none || !conv.epilogue.is_vectorised) return;
    fetch_residual(conv.epilogue, {{conv, columns, turn, first_row}, {conv, columns, turn, first_row + 8}});
  }

  ANYFER_INLINE void fetch_residual(const Epilogue& epilogue, const TileRow (&rows)[2]) {
    Base::for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
      if constexpr (kHoldsResidual) {
        held_[kPiece][half].set_front(rows[half].template load_residual<kRun>(epilogue, channel));
      } else if (channel < rows[half].channels) {
        prefetch(rows[half].residual_at(epilogue, channel));
      }
    });
  }

  /// A vectorised epilogue but for its stores. Packing all the results first frees the registers to have all of a
  /// residual's loads in flight before any store.
  ANYFER_INLINE void round(Vector (&results)[Base::kPieces][2], const Epilogue& epilogue, const TileRow (&rows)[2]) {
    if (epilogue.residual_kind == Residual::before_activation) {
      Base::for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
        const Halves<kRun> extra = residual<kPiece, kRun>(epilogue, rows[half], channel, half);
#pragma unroll
        for (int i = 0; i < kRun; ++i) this->sum(kPiece, half, i) += extra[i];
      });
    }
    with_quick_activation(epilogue.activation, [&](auto activate) {
      Base::for_each_run([&]<int kPiece, int kRun>(int, int half) {
        results[kPiece][half].set_front(this->template activated<kPiece, kRun>(half, activate));
      });
    });
    if (epilogue.residual_kind == Residual::after_activation) {
      Base::for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
        Vector& result = results[kPiece][half];
        result.set_front(result.template front<kRun>() + residual<kPiece, kRun>(epilogue, rows[half], channel, half));
      });
    }
  }

  /// For a vectorised epilogue. The arguments are those of begin(). It reads no sum until it has called `await_sums`.
  template <class Output = __half, class Await>
  ANYFER_INLINE void finish_vectors(const TiledConv& conv, const Columns& columns, int turn, int first_row,
                                    const Await& await_sums) {
    const Epilogue& epilogue = conv.epilogue;
    const TileRow rows[] = {{conv, columns, turn, first_row}, {conv, columns, turn, first_row + 8}};
    Output* const outputs[] = {static_cast<Output*>(epilogue.output.data) + rows[0].output,
                               static_cast<Output*>(epilogue.output.data) + rows[1].output};
    await_sums();
    Vector results[Base::kPieces][2];
    round(results, epilogue, rows);
    InfinityWatch watches[2];  // Spare rows may hold anything, and spare columns have weights of zero.
    Base::for_each_run([&]<int kPiece, int kRun>(int channel, int half) {
      const Halves<kRun> result = results[kPiece][half].template front<kRun>();
      if constexpr (kIsByte<Output>) {
        as_bytes<kRun>(conv.ending.line, result).store_if(channel < rows[half].channels, outputs[half] + channel);
      } else {
        result.store_if(channel < rows[half].channels, outputs[half] + channel);
      }
      watches[half].see(result);
    });
    for (int half = 0; half < 2; ++half) watches[half].report(epilogue.output.overflow, rows[half].channels > 0);
  }

  /// In place of finishing, where there is an Ending.
  ANYFER_INLINE void end(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    if (conv.ending.decodes()) return decode<kColumns>(conv, *this, columns, turn, first_row);
    finish_vectors<uint8_t>(conv, columns, turn, first_row, [] {});
  }

  /// The activated sums as left factors of a product whose depth is their columns. The other arguments are as above.
  ANYFER_INLINE void pack_as_factors(uint32_t (&factors)[kColumns / 16][4], const Activation& activation,
                                     const TiledConv& conv, const Columns& columns, int turn, int first_row) const {
    InfinityWatch watches[2];
    with_quick_activation(activation, [&](auto activate) {
#pragma unroll
      for (int i = 0; i < kColumns / 4; ++i)
        factors[i / 4][i % 4] = Halves<2>::of({activate(this->sums[2 * i]), activate(this->sums[2 * i + 1])}).pairs[0];
    });
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) watches[i % 2].see(Halves<2>{factors[i / 4][i % 4]});
    for (int half = 0; half < 2; ++half)
      watches[half].report(conv.epilogue.output.overflow,
                           TileRow(conv, columns, turn, first_row + 8 * half).channels > 0);
  }

  /// For any epilogue.
  ANYFER_INLINE void finish(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    if (conv.epilogue.is_vectorised) return finish_vectors(conv, columns, turn, first_row, [] {});
    float spilled[kColumns / 2];
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) spilled[i] = Base::copy_of(this->sums[i]);
    for_each_element(spilled, conv, columns, turn, first_row, [&](int output, int residual, float sum) {
      finish_element(conv.epilogue, output, residual, sum);
    });
  }

 private:
  template <int kPiece, int kRun>
  ANYFER_INLINE Halves<kRun> residual(const Epilogue& epilogue, const TileRow& row, int channel, int half) const {
    if constexpr (kHoldsResidual) {
      return held_[kPiece][half].template front<kRun>();
    } else {
      return row.template load_residual<kRun>(epilogue, channel);
    }
  }

  Vector held_[Base::kPieces][2];
};

}  // namespace anyfer::cuda
