// The matrix product under every dense convolution and MatMul.

namespace anyfer::cpu::HWY_NAMESPACE {

/// A tile needs kTileRows + 1 registers for each vector of its panel, and one more.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
/// For this many rows of its panel, a tile prefetches as much as one of them.
constexpr int kUnroll = 4;

/// sum + a * b. Given the choice of the instruction's form, GCC moves and spills the sums of an unrolled loop.
HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  return hn::MulAdd(a, b, sum);
#endif
}

/// Where a tile's sums go. Without an epilogue, its rows are aligned and adjacent.
struct TileTarget {
  float* data;
  ShortEpilogue epilogue;
  int64_t row_stride = 0;
};

template <int kRows, int kVectors, bool kGathers>
void multiply_tile(const Product& product, const float* const* table, const TileTarget& target, const float* upcoming) {
  constexpr int kWidth = kVectors * kLanes;
  Vector sums[kRows * kVectors];
  HWY_UNROLL(24) for (Vector& sum : sums) sum = hn::Zero(kFloats);
  const float* panel = product.panel;
  int64_t segments = product.segments;
  do {
    const float* rows[kRows];
    HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) rows[r] = table[r];
    const auto add_terms = [&](int64_t k) HWY_ATTR {
      const int64_t index = kGathers ? product.offsets[k] : k;
      Vector weights[kVectors];
      HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(kFloats, panel + v * kLanes);
      HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
        const Vector value = splat(rows[r][index]);
        HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
          sums[r * kVectors + v] = add_product(sums[r * kVectors + v], value, weights[v]);
        }
      }
      panel += kWidth;
    };
    int64_t k = product.start;
    const int64_t end = k + product.depth;
    for (; HWY_UNLIKELY((end - k) % kUnroll != 0); ++k) add_terms(k);
    for (; k != end; k += kUnroll, upcoming += kWidth) {
      HWY_UNROLL(4) for (int i = 0; i < kWidth; i += kCacheLineFloats) hwy::Prefetch(upcoming + i);
      HWY_UNROLL(4) for (int i = 0; i < kUnroll; ++i) add_terms(k + i);
    }
    table += product.row_count;
  } while (--segments > 0);
  const auto [to, epilogue, row_stride] = target;
  if (epilogue.bias) {
    HWY_UNROLL(24) for (int i = 0; i < kRows * kVectors; ++i) {
      const int channel = i % kVectors * kLanes;
      hn::StoreU(finish_short(sums[i], epilogue, channel), kFloats, to + i / kVectors * row_stride + channel);
    }
    return;
  }
  if (product.accumulates) {
    HWY_UNROLL(24) for (int i = 0; i < kRows * kVectors; ++i) sums[i] += hn::Load(kFloats, to + i * kLanes);
  }
  HWY_UNROLL(24) for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], kFloats, to + i * kLanes);
}

template <bool kGathers, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex % kTileRows + 1, kIndex / kTileRows + 1, kGathers>...};
}

/// Calls visit(first row, rows, a function that sums them into its argument) for each tile.
template <class Visit>
HWY_INLINE void for_each_tile(const Product& product, Upcoming& upcoming, const Visit& visit) {
  constexpr std::make_integer_sequence<int, kTileRows * kPanelVectors> kShapes;
  static constexpr std::array kTiles{tile_table<false>(kShapes), tile_table<true>(kShapes)};
  const auto* by_rows = &kTiles[product.offsets != nullptr][(product.width / kLanes - 1) * kTileRows];
  const int64_t prefetched = product.segments * (product.depth / kUnroll) * product.width;
  for (int64_t first = 0, count = 0; first < product.row_count; first += count) {
    // A tile of very few rows waits for its own sums, so the last two share theirs evenly.
    const int64_t left = product.row_count - first;
    count = left <= kTileRows ? left : std::min<int64_t>(left / 2, kTileRows);
    Region& region = upcoming.weights.floats > 0 ? upcoming.weights : upcoming.input;
    const float* ahead = region.floats > 0 ? region.start : product.panel;
    region = {ahead + prefetched, region.floats - prefetched};
    visit(first, count, [&](const TileTarget& to) { by_rows[count - 1](product, product.rows + first, to, ahead); });
  }
}

inline void multiply(const Product& product, Upcoming& upcoming, float* sums) {
  for_each_tile(product, upcoming,
                [&](int64_t first, int64_t, const auto& sum) { sum({sums + first * product.width}); });
}

inline void convolve(const Product& product, Upcoming& upcoming, const OutputPixels& pixels, const Panel& panel,
                     const Epilogue& epilogue) {
  const ShortEpilogue in_registers =
      panel.count == panel.width ? ShortEpilogue::of(epilogue, panel.first) : ShortEpilogue();
  for_each_tile(product, upcoming, [&](int64_t first, int64_t count, const auto& sum) HWY_ATTR ANYFER_INLINE_LAMBDA {
    const OutputPixels tile{pixels.output.starting_at(0, first), pixels.residual.starting_at(0, first), 1, count};
    const auto prefetch_next_tile = [&](auto rows) HWY_ATTR ANYFER_INLINE_LAMBDA {
      for (int done = 0; done < panel.count; done += kCacheLineFloats) {
        HWY_UNROLL(8) for (int i = 0; i < kTileRows; ++i) hwy::Prefetch(rows.at(0, kTileRows + i) + panel.first + done);
      }
    };
    prefetch_next_tile(tile.output);
    if (epilogue.residual != Residual::none) prefetch_next_tile(tile.residual);
    if (in_registers.bias) return sum({tile.output.data + panel.first, in_registers, tile.output.column_stride});
    alignas(64) float sums[kTileRows * kMaxPanelWidth];
    sum({sums});
    finish({sums, 0, panel.width}, tile, panel, epilogue);
  });
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
