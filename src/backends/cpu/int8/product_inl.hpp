// Integer products. Sums wrap around, so they are exact if the final one fits in 32 bits.

namespace anyfer::cpu::HWY_NAMESPACE {

constexpr int kWordVectors = HWY_REGISTERS >= 32 ? 4 : 2;

// VNNI is written as assembly, which spares Highway two more targets. Without its prefix, AVX-VNNI would be encoded
// for AVX-512.
#undef ANYFER_VNNI
#if HWY_TARGET == HWY_AVX3
#define ANYFER_VNNI(NAME) asm volatile(NAME " %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw))
#elif HWY_TARGET == HWY_AVX2
#define ANYFER_VNNI(NAME) asm volatile("%{vex%} " NAME " %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw))
#else
#define ANYFER_VNNI(NAME)
#endif

/// Adds the dot products of pairs of 16-bit numbers.
template <bool kVnni>
HWY_INLINE Words add_pairs(Words sum, Words a, Words b) {
  if constexpr (kVnni) {
    ANYFER_VNNI("vpdpwssd");
  } else {
    sum += hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, a), hn::BitCast(kShorts, b));
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    asm volatile("" : "+v"(sum.raw));  // Or GCC multiplies ahead, and spills the sums.
#endif
  }
  return sum;
}

/// Adds the dot products of four bytes. Arm's is assembly for the same reason.
HWY_INLINE Words add_quads(Words sum, [[maybe_unused]] Words a, [[maybe_unused]] Words b) {
#if HWY_TARGET == HWY_NEON_WITHOUT_AES && HWY_ARCH_ARM_A64
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#else
  ANYFER_VNNI("vpdpbusd");
#endif
  return sum;
}

/// Likewise for x86 without VNNI, which first adds pairs of products in 16 bits.
HWY_INLINE Words add_small_quads(Words sum, Words a, Words b) {
  constexpr hn::RebindToSigned<decltype(kBytes)> kSignedBytes;
  const auto pairs = hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kBytes, a), hn::BitCast(kSignedBytes, b));
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // The ones are read from memory, as a tile leaves AVX2 no register for them.
  alignas(64) static constexpr auto kOnes = [] {
    std::array<int16_t, 2 * kLanes> ones{};
    ones.fill(1);
    return ones;
  }();
  auto raw = pairs.raw;
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "+v"(raw) : "m"(kOnes));
  return sum;
#else
  return add_pairs<false>(sum, hn::BitCast(kInts, pairs), hn::BitCast(kInts, hn::Set(kShorts, 1)));
#endif
}

/// What a lane multiplies at once.
enum class Terms : uint8_t { pairs, quads, small_quads };

/// Adds the products of the word at `input` with each lane of each vector of weights.
template <Terms kTerms, int kVectors>
HWY_INLINE void add_words(Words* sums, const uint8_t* input, const Words (&weights)[kVectors]) {
  int32_t word = 0;
  hwy::CopyBytes<kWordBytes>(input, &word);
#if HWY_TARGET == HWY_NEON_WITHOUT_AES && HWY_ARCH_ARM_A64
  if constexpr (kTerms == Terms::quads) {  // This form takes the word from a lane, which saves the broadcast.
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
      asm volatile(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[0]"
                   : "+w"(sums[v].raw)
                   : "w"(weights[v].raw), "w"(word));
    }
    return;
  }
#endif
  const Words value = hn::Set(kInts, word);
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
    sums[v] = kTerms == Terms::quads         ? add_quads(sums[v], value, weights[v])
              : kTerms == Terms::small_quads ? add_small_quads(sums[v], value, weights[v])
                                             : add_pairs<false>(sums[v], value, weights[v]);
  }
}

template <Terms kTerms, int kRows, int kVectors>
HWY_NOINLINE void multiply_word_tile(const IntegerProduct& product, const int32_t* offsets, const int32_t* upcoming,
                                     int32_t* to) {
  Words sums[kRows * kVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Load(kInts, product.start + i % kVectors * kLanes);
  const uint8_t* rows[kRows];
  HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) rows[r] = product.input + offsets[r];
  const int32_t *panel = product.weights, *segment = product.segments;
  const int32_t* const last_segment = segment + product.segment_count;
  do {
    int64_t at = *segment;
    const int64_t end = at + product.words * kWordBytes;
    do {
      Words weights[kVectors];
      HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(kInts, panel + v * kLanes);
      if constexpr (kVectors == kWordVectors) hwy::Prefetch(std::exchange(upcoming, upcoming + kCacheLineFloats));
      HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) add_words<kTerms>(sums + r * kVectors, rows[r] + at, weights);
      panel += kVectors * kLanes;
      at += kWordBytes;
    } while (at != end);
  } while (++segment != last_segment);
  HWY_UNROLL(24) for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], kInts, to + i * kLanes);
}

template <Terms kTerms, int kVectors>
HWY_INLINE void multiply_word_tiles(const IntegerProduct& product, int32_t* sums) {
  constexpr int kRows = kVectors == kWordVectors ? 6 : 8, kLastRows = 2, kWidth = kVectors * kLanes;
  const int32_t* upcoming = product.upcoming;
  for (int64_t first = 0; first < product.row_count; first += kRows) {
    const auto tile = product.row_count - first > kLastRows ? multiply_word_tile<kTerms, kRows, kVectors>
                                                            : multiply_word_tile<kTerms, kLastRows, kVectors>;
    tile(product, product.rows + first, upcoming, sums + first * kWidth);
    upcoming += product.segment_count * product.words * kCacheLineFloats;
  }
  for (int64_t row = product.row_count; row % 4 != 0; ++row)
    std::copy_n(sums + (row - 1) * kWidth, kWidth, sums + row * kWidth);
}

template <Terms kTerms>
void multiply_words(const IntegerProduct& product, int32_t* sums) {
  if constexpr (kWordVectors == 4) {
    if (product.width == 4 * kLanes) return multiply_word_tiles<kTerms, 4>(product, sums);
    if (product.width == 3 * kLanes) return multiply_word_tiles<kTerms, 3>(product, sums);
  }
  if (product.width == 2 * kLanes) return multiply_word_tiles<kTerms, 2>(product, sums);
  multiply_word_tiles<kTerms, 1>(product, sums);
}

/// Two taps are interleaved, so that one instruction multiplies both. That goes by blocks of 128 bits, which leaves
/// the even blocks of channels in one sum and the odd ones in the other.
template <bool kVnni>
void multiply_depthwise(const IntegerProduct& product, int32_t* to) {
  constexpr int kRows = HWY_REGISTERS >= 32 ? 8 : 4;
  const int64_t width = product.width, taps = product.segment_count;
  const auto* weights = reinterpret_cast<const int16_t*>(product.weights);
  const auto lower = [](auto a, auto b) HWY_ATTR { return hn::BitCast(kInts, hn::InterleaveLower(kShorts, a, b)); };
  const auto upper = [](auto a, auto b) HWY_ATTR { return hn::BitCast(kInts, hn::InterleaveUpper(kShorts, a, b)); };
  const Words lane = hn::Iota(kInts, 0), three = hn::Set(kInts, 3),
              odd_block = hn::ShiftRight<2>(lane) & hn::Set(kInts, 1);
  const Words order = hn::ShiftLeft<2>(hn::ShiftRight<3>(lane)) + (lane & three) + odd_block * hn::Set(kInts, kLanes);
  const auto first_half = hn::IndicesFromVec(kInts, order);
  const auto second_half = hn::IndicesFromVec(kInts, order + hn::Set(kInts, kLanes > 4 ? kLanes / 2 : kLanes));
  for (int64_t first = 0; first < product.row_count; first += kRows) {
    const uint8_t* rows[kRows];
    HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) rows[r] = product.input + product.rows[first + r];
    for (int64_t channel = 0; channel < width; channel += 2 * kLanes) {
      Words even[kRows], odd[kRows];
      HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) even[r] = odd[r] = hn::Zero(kInts);
      for (int64_t tap = 0; tap < taps; tap += 2) {
        const auto u = hn::Load(kShorts, weights + tap * width + channel),
                   v = hn::Load(kShorts, weights + (tap + 1) * width + channel);
        const Words even_weights = lower(u, v), odd_weights = upper(u, v);
        const int64_t at = product.segments[tap] + 2 * channel, next = product.segments[tap + 1] + 2 * channel;
        HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
          const auto a = hn::LoadU(kShorts, reinterpret_cast<const int16_t*>(rows[r] + at));
          const auto b = hn::LoadU(kShorts, reinterpret_cast<const int16_t*>(rows[r] + next));
          even[r] = add_pairs<kVnni>(even[r], lower(a, b), even_weights);
          odd[r] = add_pairs<kVnni>(odd[r], upper(a, b), odd_weights);
        }
      }
      const Words starts[] = {hn::Load(kInts, product.start + channel),
                              hn::Load(kInts, product.start + channel + kLanes)};
      HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
        int32_t* sums = to + (first + r) * width + channel;
        hn::Store(hn::TwoTablesLookupLanes(kInts, even[r], odd[r], first_half) + starts[0], kInts, sums);
        hn::Store(hn::TwoTablesLookupLanes(kInts, even[r], odd[r], second_half) + starts[1], kInts, sums + kLanes);
      }
    }
  }
}

/// Shuffles gather a column of the window into one word for each channel. The next window mostly shares one or two.
inline void multiply_columns(const IntegerProduct& product, int32_t* to) {
  const int64_t width = product.width, rows = round_up(product.row_count, 4);
  const int64_t right = product.segments[1], down = product.segments[3];
  const auto picks = [](int row) HWY_ATTR {  // An index with its top bit set gives zero.
    const Words others = hn::Set(kInts, static_cast<int32_t>(0x80808080U & ~(0xFFU << 8 * row)));
    return hn::BitCast(kBytes, hn::ShiftLeftSame(hn::Iota(kInts, 0), 8 * row) | others);
  };
  const auto top = picks(0), middle = picks(1), bottom = picks(2);
  const auto column_at = [&](const uint8_t* from) HWY_ATTR ANYFER_INLINE_LAMBDA {
    return hn::BitCast(kInts, hn::Or3(hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, from), top),
                                      hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, from + down), middle),
                                      hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, from + 2 * down), bottom)));
  };
  const int32_t* const offsets = product.rows;
  for (int64_t channel = 0; channel < width; channel += 2 * kLanes) {
    Words weights[3][2], columns[3][2], starts[2];
    HWY_UNROLL(6) for (int i = 0; i < 6; ++i) {
      weights[i / 2][i % 2] = hn::Load(kInts, product.weights + i / 2 * width + channel + i % 2 * kLanes);
      columns[i / 2][i % 2] = hn::Zero(kInts);
    }
    HWY_UNROLL(2) for (int v = 0; v < 2; ++v) starts[v] = hn::Load(kInts, product.start + channel + v * kLanes);
    const uint8_t* const input = product.input + channel;
    for (int64_t row = 0, last = offsets[0]; row < rows; last = offsets[row++]) {
      const uint8_t* window = input + offsets[row];
      const int64_t moved = offsets[row] - last;
      HWY_UNROLL(2) for (int v = 0; v < 2; ++v) {
        if (moved == right) {
          columns[0][v] = columns[1][v];
          columns[1][v] = columns[2][v];
        } else {
          columns[0][v] = moved == 2 * right ? columns[2][v] : column_at(window + v * kLanes);
          columns[1][v] = column_at(window + right + v * kLanes);
        }
      }
      HWY_UNROLL(2) for (int v = 0; v < 2; ++v) {
        columns[2][v] = column_at(window + 2 * right + v * kLanes);
        Words sum = starts[v];
        HWY_UNROLL(3) for (int x = 0; x < 3; ++x) sum = add_quads(sum, columns[x][v], weights[x][v]);
        hn::Store(sum, kInts, to + row * width + channel + v * kLanes);
      }
    }
  }
}

inline void subtract_zero_points(int32_t* sums, int64_t rows, int width, const int32_t* row_sums,
                                 const int32_t* zero_points) {
  for (int64_t row = 0; row < rows; ++row) {
    const Words row_sum = hn::Set(kInts, row_sums[row]);
    for (int c = 0; c < width; c += kLanes, sums += kLanes)
      hn::Store(hn::Load(kInts, sums) - row_sum * hn::Load(kInts, zero_points + c), kInts, sums);
  }
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
