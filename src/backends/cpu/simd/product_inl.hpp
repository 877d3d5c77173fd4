// The matrix product under every dense convolution and MatMul, and the epilogue of all convolutions.

namespace anyfer::cpu::HWY_NAMESPACE {

/// A tile needs kTileRows + 1 registers for each vector of its panel, and one more.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int kCacheLineFloats = 16;

template <int kRows, int kVectors>
void multiply_tile(const Product& product) {
  const float* rows[kRows];
  Vector sums[kRows][kVectors];
  HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
    rows[r] = product.rows[r];
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kFloats);
  }
  const float *panel = product.panel, *upcoming = product.upcoming;
  const int32_t *offset = product.offsets, *end = offset + product.depth;
  do {
    hwy::Prefetch(upcoming);
    Vector weights[kVectors];
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(kFloats, panel + v * kLanes);
    HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
      const Vector value = splat(rows[r][*offset]);
      HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(value, weights[v], sums[r][v]);
    }
    panel += kVectors * kLanes;
    upcoming += kCacheLineFloats;
  } while (++offset != end);
  float* to = product.sums;
  HWY_UNROLL(8) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kFloats, to + (r * kVectors + v) * kLanes);
  }
}

template <int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

inline void multiply(const Product& product) {
  static constexpr auto kTiles = tile_table(std::make_integer_sequence<int, kTileRows * kPanelVectors>());
  kTiles[(product.row_count - 1) * kPanelVectors + product.width / kLanes - 1](product);
}

template <class Activate>
HWY_INLINE void finish_with(const float* sums, std::span<const OutputPixel> pixels, Panel panel, Epilogue epilogue,
                            const Activate& activate) {
  for (const OutputPixel pixel : pixels) {
    for (int64_t channel = panel.first, left = panel.count; left > 0; channel += kLanes, left -= kLanes) {
      Vector value = hn::Load(kFloats, sums) + hn::LoadU(kFloats, epilogue.bias + channel);
      if (epilogue.residual == Residual::before_activation) value += load_up_to(pixel.residual + channel, left);
      value = activate(value);
      if (epilogue.residual == Residual::after_activation) value += load_up_to(pixel.residual + channel, left);
      store_up_to(value, pixel.output + channel, left);
      sums += kLanes;
    }
  }
}

inline void finish(const float* sums, std::span<const OutputPixel> pixels, const Panel& panel,
                   const Epilogue& epilogue) {
  const Vector alpha = splat(epilogue.activation.alpha), beta = splat(epilogue.activation.beta);
  const auto with = [&](const auto& activate) HWY_ATTR { finish_with(sums, pixels, panel, epilogue, activate); };
  using Kind = Activation::Kind;
  // clang-format off
  switch (epilogue.activation.kind) {
    case Kind::none: return with([](Vector x) HWY_ATTR { return x; });
    case Kind::clamp: return with([&](Vector x) HWY_ATTR { return clamp(x, alpha, beta); });
    case Kind::leaky_relu: return with([&](Vector x) HWY_ATTR { return hn::IfNegativeThenElse(x, alpha * x, x); });
    case Kind::sigmoid: return with([](Vector x) HWY_ATTR { return sigmoid(x); });
    case Kind::silu: return with([](Vector x) HWY_ATTR { return silu(x); });
    case Kind::gelu: return with([](Vector x) HWY_ATTR { return gelu(x); });
    case Kind::hard_swish: return with([](Vector x) HWY_ATTR { return hard_swish(x); });
  }
  // clang-format on
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
