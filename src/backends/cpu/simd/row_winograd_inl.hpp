// The transforms of Winograd's F(4, 4) along a row. They mean what those of winograd_inl.hpp do, for other points.

namespace anyfer::cpu::HWY_NAMESPACE {

template <class Load>
HWY_INLINE void transform_row_input(const float* const* pixels, float* points, int64_t point_stride, const Load& load) {
  constexpr auto kSquare = [](int pair) { return kRowPoints[pair % kRowPairs] * kRowPoints[pair % kRowPairs]; };
  Vector d[kRowInput];
  HWY_UNROLL(7) for (int i = 0; i < kRowInput; ++i) d[i] = load(pixels[i]);
  HWY_UNROLL(3) for (int pair = 0; pair < kRowPairs; ++pair) {
    // The other two pairs make the factor x^4 - sum x^2 + product.
    const Vector sum = splat(kSquare(pair + 1) + kSquare(pair + 2));
    const Vector product = splat(kSquare(pair + 1) * kSquare(pair + 2));
    const auto from = [&](int i) HWY_ATTR { return hn::MulAdd(product, d[i], hn::NegMulAdd(sum, d[i + 2], d[i + 4])); };
    const Vector odd = from(1), even = from(2), point = splat(kRowPoints[pair]);
    if (pair == 0) hn::Store(hn::NegMulAdd(splat(kSquare(0)), from(0), even), kFloats, points);
    hn::Store(hn::MulAdd(point, odd, even), kFloats, points + (2 * pair + 1) * point_stride);
    hn::Store(hn::NegMulAdd(point, odd, even), kFloats, points + (2 * pair + 2) * point_stride);
  }
}

inline void row_winograd_input(const float* const* pixels, int64_t channels, float* points, int64_t point_stride) {
  int64_t done = 0;
  for (; done + kLanes <= channels; done += kLanes) {
    transform_row_input(pixels, points + done, point_stride,
                        [&](const float* pixel) HWY_ATTR { return hn::LoadU(kFloats, pixel + done); });
  }
  if (done == channels) return;
  transform_row_input(pixels, points + done, point_stride,
                      [&](const float* pixel) HWY_ATTR { return hn::LoadN(kFloats, pixel + done, channels - done); });
}

inline void row_winograd_output(const float* points, int64_t point_stride, int64_t tiles, int width, float* sums) {
  for (; tiles > 0; --tiles, sums += (kRowOutput - 1) * width) {
    for (const float* end = points + width; points != end; points += kLanes, sums += kLanes) {
      const auto at = [&](int point) HWY_ATTR { return hn::Load(kFloats, points + point * point_stride); };
      Vector y[kRowOutput] = {at(0), splat(0), splat(0), splat(0)};
      HWY_UNROLL(3) for (int pair = 0; pair < kRowPairs; ++pair) {
        const float p = kRowPoints[pair];
        const Vector plus = at(2 * pair + 1), minus = at(2 * pair + 2), even = plus + minus, odd = plus - minus;
        y[0] += even;
        y[1] = hn::MulAdd(splat(p), odd, y[1]);
        y[2] = hn::MulAdd(splat(p * p), even, y[2]);
        y[3] = hn::MulAdd(splat(p * p * p), odd, y[3]);
      }
      HWY_UNROLL(4) for (int i = 0; i < kRowOutput; ++i) hn::Store(y[i], kFloats, sums + i * width);
    }
  }
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
