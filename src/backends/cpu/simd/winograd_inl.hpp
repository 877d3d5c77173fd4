// The transforms of Winograd's F(4x4, 3x3) at the points 0, a, -a, b, -b and infinity. Each runs down the columns and
// then along the rows. A vector holds neighbouring channels.

namespace anyfer::cpu::HWY_NAMESPACE {

using Six = std::array<Vector, kWinogradInput>;
using Four = std::array<Vector, kWinogradOutput>;

/// Read d[i] as x^i. The result for a point is the product of (x - p) over all other finite points p.
template <class Load>
HWY_INLINE Six to_points(const Load& load) {
  constexpr float kA2 = kWinogradA * kWinogradA, kB2 = kWinogradB * kWinogradB;
  const Vector a = splat(kWinogradA), b = splat(kWinogradB), a2 = splat(kA2), b2 = splat(kB2);
  const Vector product = splat(kA2 * kB2), sum = splat(kA2 + kB2);
  const Six d{load(0), load(1), load(2), load(3), load(4), load(5)};
  const Vector even_a = hn::NegMulAdd(b2, d[2], d[4]), odd_a = hn::NegMulAdd(b2, d[1], d[3]);
  const Vector even_b = hn::NegMulAdd(a2, d[2], d[4]), odd_b = hn::NegMulAdd(a2, d[1], d[3]);
  return {hn::MulAdd(product, d[0], hn::NegMulAdd(sum, d[2], d[4])),
          hn::MulAdd(a, odd_a, even_a),
          hn::NegMulAdd(a, odd_a, even_a),
          hn::MulAdd(b, odd_b, even_b),
          hn::NegMulAdd(b, odd_b, even_b),
          hn::MulAdd(product, d[1], hn::NegMulAdd(sum, d[3], d[5]))};
}

/// Output j is the sum of p^j * m[p] over the finite points p. Infinity adds to the last alone.
template <class Load>
HWY_INLINE Four from_points(const Load& load) {
  constexpr float kA = kWinogradA, kB = kWinogradB;
  const Six m{load(0), load(1), load(2), load(3), load(4), load(5)};
  const Vector even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, hn::MulAdd(splat(kA), odd_a, splat(kB) * odd_b),
          hn::MulAdd(splat(kA * kA), even_a, splat(kB * kB) * even_b),
          hn::MulAdd(splat(kA * kA * kA), odd_a, hn::MulAdd(splat(kB * kB * kB), odd_b, m[5]))};
}

template <class Load>
HWY_INLINE void transform_input(const float* const* pixels, float* points, int64_t point_stride, const Load& load) {
  Six columns[kWinogradInput];
  for (int x = 0; x < kWinogradInput; ++x) {
    columns[x] = to_points([&](int y) HWY_ATTR { return load(pixels[y * kWinogradInput + x]); });
  }
  for (int y = 0; y < kWinogradInput; ++y) {
    const Six row = to_points([&](int x) HWY_ATTR { return columns[x][y]; });
    HWY_UNROLL(6) for (int x = 0; x < kWinogradInput; ++x, points += point_stride) hn::Store(row[x], kFloats, points);
  }
}

inline void winograd_input(const float* const* pixels, int64_t first, int64_t channels, float* points,
                           int64_t point_stride) {
  int64_t done = 0;
  for (; done + kLanes <= channels; done += kLanes) {
    transform_input(pixels, points + done, point_stride,
                    [&](const float* pixel) HWY_ATTR { return hn::LoadU(kFloats, pixel + first + done); });
  }
  if (done == channels) return;
  transform_input(pixels, points + done, point_stride, [&](const float* pixel) HWY_ATTR {
    return hn::LoadN(kFloats, pixel + first + done, channels - done);
  });
}

/// Three taps as a polynomial at each point p, divided by the product of (p - q) over the other finite points q.
HWY_INLINE Six filter_points(Vector g0, Vector g1, Vector g2) {
  constexpr float kA = kWinogradA, kB = kWinogradB, kA2 = kA * kA, kB2 = kB * kB;
  constexpr float kAtZero = 1 / (kA2 * kB2), kAtA = 1 / (2 * kA2 * (kA2 - kB2)), kAtB = 1 / (2 * kB2 * (kB2 - kA2));
  const Vector even_a = hn::MulAdd(splat(kA2 * kAtA), g2, splat(kAtA) * g0), a = splat(kA * kAtA);
  const Vector even_b = hn::MulAdd(splat(kB2 * kAtB), g2, splat(kAtB) * g0), b = splat(kB * kAtB);
  return {splat(kAtZero) * g0,       hn::MulAdd(a, g1, even_a),    hn::NegMulAdd(a, g1, even_a),
          hn::MulAdd(b, g1, even_b), hn::NegMulAdd(b, g1, even_b), g2};
}

inline void winograd_filters(const float* taps, int64_t filters, int width, float* points, int64_t point_stride) {
  for (int64_t filter = 0; filter < filters; ++filter, taps += 9 * width, points += width) {
    for (int column = 0; column < width; column += kLanes) {
      const auto tap = [&](int index) HWY_ATTR { return hn::Load(kFloats, taps + index * width + column); };
      Six columns[3];
      HWY_UNROLL(3) for (int x = 0; x < 3; ++x) columns[x] = filter_points(tap(x), tap(3 + x), tap(6 + x));
      float* to = points + column;
      for (int y = 0; y < kWinogradInput; ++y) {
        const Six row = filter_points(columns[0][y], columns[1][y], columns[2][y]);
        HWY_UNROLL(6) for (int x = 0; x < kWinogradInput; ++x, to += point_stride) hn::Store(row[x], kFloats, to);
      }
    }
  }
}

inline void winograd_output(const float* points, int64_t point_stride, int width, float* sums) {
  for (int channel = 0; channel < width; channel += kLanes) {
    Four columns[kWinogradInput];
    HWY_UNROLL(6) for (int x = 0; x < kWinogradInput; ++x) {
      columns[x] = from_points([&](int y) HWY_ATTR {
        return hn::Load(kFloats, points + (y * kWinogradInput + x) * point_stride + channel);
      });
    }
    float* to = sums + channel;
    HWY_UNROLL(4) for (int y = 0; y < kWinogradOutput; ++y) {
      const Four row = from_points([&](int x) HWY_ATTR { return columns[x][y]; });
      HWY_UNROLL(4) for (int x = 0; x < kWinogradOutput; ++x, to += width) hn::Store(row[x], kFloats, to);
    }
  }
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
