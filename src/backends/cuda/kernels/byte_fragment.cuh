#pragma once

#include "backends/cuda/kernels/fragment.cuh"
#include "backends/cuda/kernels/quick_bytes.cuh"

namespace anyfer::cuda {

/// Copies the biases and scales of so many columns to their places in the block's table. A barrier must follow.
ANYFER_INLINE void fill_scale_table(const TiledConv& conv, const QuickForm& form, const float* bias, int channels,
                                    int place, int columns) {
  float* table = shared<float>(conv.scales_at) + place;
#pragma unroll 1
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    table[i] = fmaf(__ldg(bias + i), form.table_gain, form.table_offset);
    table[conv.table_columns + i] = __ldg(bias + channels + i) * form.table_gain;
  }
  if (!QuickForm::looks_up(form.kind)) return;
#pragma unroll 1
  for (int i = threadIdx.x; i < QuickForm::kLookupBytes / 4; i += blockDim.x)
    shared<uint32_t>(conv.lookup_at())[i] = __ldg(reinterpret_cast<const uint32_t*>(form.lookup) + i);
}

/// Fragment's twin for integer sums. They start from zero, and meet their scales and biases in the epilogue.
template <int kColumns, bool kHoldsResidual>
class ByteFragment : public Sums<kColumns, int> {
 public:
  using Base = Sums<kColumns, int>;

  /// Each sum of a pixel at a border starts from what the padding leaves out. The table's rows have so many `channels`.
  ANYFER_INLINE void start(const TiledConv& conv, const float* table, int channels, int turn, int first_row) {
    this->clear();
    const TileEntry& tile = shared<TileEntry>(conv.tiles_at)[turn];
    if (!tile.has_borders) return;
    const Spot* rows = shared<Spot>(conv.rows_at) + first_row + threadIdx.x % kWarpThreads / 4;
    const int borders[] = {conv.border_class(tile, rows[0]), conv.border_class(tile, rows[8])};
    for_each_own_run([&]<int kPiece, int kRun>(int own, int half) {
      const float* starts = table + (1 + borders[half]) * channels + own;
#pragma unroll
      for (int i = 0; i < kRun; i += 2) {
        const auto pair =
            Halves<4>::load_if(borders[half] > 0, reinterpret_cast<const __half*>(starts + 32 * kPiece + i));
        this->sum(kPiece, half, i) = pair.pairs[0], this->sum(kPiece, half, i + 1) = pair.pairs[1];
      }
    });
  }

  ANYFER_INLINE void begin(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    columns.has_borders ? start(conv, columns.bias, conv.integer.channels, turn, first_row) : this->clear();
    if (kHoldsResidual && QuickForm::has_residual(conv.integer.quick.kind)) {
      load_residual<true>(conv, {{conv, columns, turn, first_row}, {conv, columns, turn, first_row + 8}});
    } else {
      prefetch_residual(conv, columns, kColumns, turn, first_row);
    }
  }

  template <class Await>
  ANYFER_INLINE void finish_vectors(const TiledConv& conv, const Columns& columns, int turn, int first_row,
                                    const Await& await_sums) {
    using enum QuickForm::Kind;
    const QuickForm& form = conv.integer.quick;
    const TileRow rows[] = {{conv, columns, turn, first_row}, {conv, columns, turn, first_row + 8}};
    await_sums();
    const auto finish_as = [&]<QuickForm::Kind kKind> {
      if (!kHoldsResidual && QuickForm::has_residual(kKind)) load_residual<true>(conv, rows);
      auto* data = static_cast<QuickElement<kKind>*>(conv.epilogue.output.data);
      InfinityWatch watches[2];
      const uint16_t* lookup = shared<uint16_t>(conv.lookup_at());
      Bytes<2 * kVectorHalves> pairs[2];
      for_each_scaled_run(conv, columns.in_table, [&]<int kPiece, int kRun>(int own, int half, float (&run)[kRun]) {
        const auto result = finish_quickly<kKind>(form, lookup, run, held<kPiece, kRun>(half), watches[half]);
        const TileRow& row = rows[half];
        if constexpr (QuickForm::is_paired(kKind) && kPiece < kPairedPieces) {
          for (int i = 0; i < 2; ++i) pairs[half].words[kPiece % 2 * 2 + i] = result.words[i];
          constexpr int kStart = kPiece / 2 * 64;
          if (kPiece % 2 == 1)
            pairs[half].store_if(kStart < row.channels - 2 * own,
                                 reinterpret_cast<uint8_t*>(data) + (row.output + 2 * own) + kStart);
        } else {
          result.store_if(32 * kPiece < row.channels - own, data + (row.output + own) + 32 * kPiece);
        }
      });
      for (int half = 0; QuickForm::gives_halves(kKind) && half < 2; ++half)
        watches[half].report(conv.epilogue.output.overflow, rows[half].channels > 0);
    };
    if (with_kind<silu, silu_residual, linear, linear_residual, rounded_residual, looked_up, looked_up_residual,
                  linear_halves, silu_halves, looked_up_halves>(form, finish_as))
      return;
    form.kind == clamped_halves ? finish_clamped(conv, columns, rows) : finish_in_eights(conv, columns, rows);
  }

  /// Integers need no Ending to become bytes, so theirs decodes.
  ANYFER_INLINE void end(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    Sums<kColumns> logits = scaled(conv, columns.in_table);
    round_if_asked(logits.sums, conv.integer.sums);
    decode(conv, logits, columns, turn, first_row);
  }

  /// The bytes that the sums become, as left factors of a product; see channel_of_byte_depth.
  ANYFER_INLINE void pack_as_factors(uint32_t (&factors)[Base::kPieces][4], const TiledConv& conv,
                                     const QuickForm& form) {
    const auto pack_as = [&]<QuickForm::Kind kKind> {
      for_each_scaled_run(conv, 0, [&]<int kPiece, int kRun>(int, int half, float (&run)[kRun]) {
        InfinityWatch unused;
        const Bytes<kRun> bytes = finish_quickly<kKind>(form, nullptr, run, {}, unused);
        factors[kPiece][half] = bytes.words[0];
        factors[kPiece][2 + half] = bytes.words[kRun / 4 - 1];
      });
    };
    if (!with_kind<QuickForm::Kind::silu>(form, pack_as)) pack_as.template operator()<QuickForm::Kind::linear>();
  }

  ANYFER_INLINE void finish(const TiledConv& conv, const Columns& columns, int turn, int first_row) {
    if (conv.epilogue.is_vectorised) return finish_vectors(conv, columns, turn, first_row, [] {});
    const Sums<kColumns> spilled = scaled(conv, columns.in_table);
    for_each_element(spilled.sums, conv, columns, turn, first_row, [&](int output, int residual, float sum) {
      requantise_element(conv.epilogue, conv.integer, output, residual, sum);
    });
  }

 private:
  static constexpr int kPairedPieces = kColumns / 64 * 2;

  /// As for_each_run, with the run's first channel within its piece. The piece's start is then a constant in an
  /// address.
  template <class Visit>
  ANYFER_INLINE static void for_each_own_run(const Visit& visit) {
    Base::for_each_run([&]<int kPiece, int kRun>(int, int half) {
      visit.template operator()<kPiece, kRun>(static_cast<int>(threadIdx.x % 4 * kRun), half);
    });
  }

  /// The same, with the sums times their scales and plus their biases as a third argument.
  template <class Visit>
  ANYFER_INLINE void for_each_scaled_run(const TiledConv& conv, int in_table, const Visit& visit) {
    Base::for_each_piece([&]<int kPiece, int kRun>(int) {
      const int own = threadIdx.x % 4 * kRun;
      const float* table = shared<float>(conv.scales_at) + in_table + own + 32 * kPiece;
      if (kColumns > 80 && kPiece > 0) __syncwarp();  // Or all the table is read at once, and the registers spill.
      float runs[2][kRun];
#pragma unroll
      for (int first = 0; first < kRun; first += 4) {
        const float4 b = *reinterpret_cast<const float4*>(table + first);
        const float4 s = *reinterpret_cast<const float4*>(table + conv.table_columns + first);
        const float biases[] = {b.x, b.y, b.z, b.w}, scales[] = {s.x, s.y, s.z, s.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          runs[i / 4][first + i % 4] =
              fmaf(static_cast<float>(this->sum(kPiece, i / 4, first + i % 4)), scales[i % 4], biases[i % 4]);
        }
      }
      visit.template operator()<kPiece, kRun>(own, 0, runs[0]);
      visit.template operator()<kPiece, kRun>(own, 1, runs[1]);
    });
  }

  ANYFER_INLINE Sums<kColumns> scaled(const TiledConv& conv, int in_table) {
    Sums<kColumns> numbers;
    for_each_scaled_run(conv, in_table, [&]<int kPiece, int kRun>(int, int half, float (&run)[kRun]) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) numbers.sum(kPiece, half, i) = run[i];
    });
    return numbers;
  }

  template <int kCount>
  ANYFER_INLINE static void round_if_asked(float (&numbers)[kCount], const Rounding& rounding) {
    if (!rounding.exists()) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) numbers[i] = rounding.rounded(numbers[i]);
  }

  /// QuickForm::Kind::clamped_halves. Without a residual, its scale is 0.
  ANYFER_INLINE void finish_clamped(const TiledConv& conv, const Columns& columns, const TileRow (&rows)[2]) {
    const Epilogue& epilogue = conv.epilogue;
    const Requantisation& integer = conv.integer;
    if (epilogue.residual_kind != Residual::none) load_residual<false>(conv, rows);
    const bool clamps = epilogue.activation.kind == Activation::Kind::clamp;
    const float low = clamps ? epilogue.activation.alpha : -INFINITY,
                high = clamps ? epilogue.activation.beta : INFINITY;
    InfinityWatch watches[2];
    for_each_scaled_run(conv, columns.in_table, [&]<int kPiece, int kRun>(int own, int half, float (&run)[kRun]) {
      round_if_asked(run, integer.sums);
      const Bytes<kRun> residual = held<kPiece, kRun>(half);
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        run[i] = fminf(fmaxf(run[i] + number_in(residual, i, integer.residual), low), high);
      round_if_asked(run, integer.activated);
      packed<__half>(run, {}, watches[half])
          .store_if(32 * kPiece < rows[half].channels - own,
                    static_cast<__half*>(epilogue.output.data) + (rows[half].output + own) + 32 * kPiece);
    });
    for (int half = 0; half < 2; ++half) watches[half].report(epilogue.output.overflow, rows[half].channels > 0);
  }

  /// The sums go to local memory, which keeps this path short.
  ANYFER_INLINE void finish_in_eights(const TiledConv& conv, const Columns& columns, const TileRow (&rows)[2]) {
    alignas(16) const Sums<kColumns> spilled = scaled(conv, columns.in_table);
#pragma unroll 1
    for (int column = 0; column < kColumns; column += 16) {
      const int channel = channel_of_column(kColumns, column + threadIdx.x % 4 * 2);
      const auto place = [&](const TileRow& row) {
        return FourPlace{row.output + channel, row.residual + channel, channel < row.channels};
      };
      float eight[8];
      for (int i = 0; i < 8; ++i) eight[i] = spilled.sums[column / 2 + i];
      requantise_eight(conv.epilogue, conv.integer, eight, {place(rows[0]), place(rows[1])});
    }
  }

  template <int kPiece, int kRun>
  ANYFER_INLINE Bytes<kRun> held(int half) const {
    Bytes<kRun> residual;
    for (int i = 0; i < kRun / 4; ++i) residual.words[i] = held_[kPiece][half][i];
    return residual;
  }

  template <bool kIsPaired>
  ANYFER_INLINE void load_residual(const TiledConv& conv, const TileRow (&rows)[2]) {
    const auto* data = static_cast<const uint8_t*>(conv.epilogue.residual.data);
    for_each_own_run([&]<int kPiece, int kRun>(int own, int half) {
      constexpr int kRuns = kIsPaired && kPiece < kPairedPieces ? 2 : 1;
      if constexpr (kPiece % kRuns == 0) {
        const TileRow& row = rows[half];
        const auto runs = Bytes<kRuns * kRun>::load_if(32 * kPiece < row.channels - kRuns * own,
                                                       data + (row.residual + kRuns * own) + 32 * kPiece);
        for (int i = 0; i < runs.kWords; ++i) held_[kPiece + i / 2][half][i % 2] = runs.words[i];
      }
    });
  }

  uint32_t held_[Base::kPieces][2][2] = {};
};

template <class Element, int kColumns, bool kHoldsResidual>
using FragmentOf =
    std::conditional_t<kIsByte<Element>, ByteFragment<kColumns, kHoldsResidual>, Fragment<kColumns, kHoldsResidual>>;

}  // namespace anyfer::cuda
