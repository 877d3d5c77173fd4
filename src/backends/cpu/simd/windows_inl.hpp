// Depthwise convolution and pooling: a vector holds neighbouring channels, and several windows share each weight.

namespace anyfer::cpu::HWY_NAMESPACE {

enum class WindowOp : uint8_t { dot, max, mean };

/// Enough independent sums to keep two multipliers busy.
constexpr int kSlidingWindows = 8;

/// The vector of channels from `channel` on, of which `lanes` exist, of kCount windows that start at `input`.
template <WindowOp kOp, int kCount>
HWY_INLINE void reduce_vector(const WindowRun& run, const float* input, int64_t channel, int64_t lanes, float* to,
                              int64_t to_step) {
  const float* weights = run.weights + channel;
  Vector sums[kCount];
  HWY_UNROLL(8) for (Vector& sum : sums) sum = splat(kOp == WindowOp::max ? -INFINITY : 0);
  for (int64_t row = 0; row < run.rows; ++row, input += run.row_step, weights += run.weight_row_step) {
    const float *tap = input, *weight = weights;
    for (int64_t left = run.columns; left > 0; --left, tap += run.column_step, weight += run.weight_column_step) {
      const Vector factor = kOp == WindowOp::dot ? hn::Load(kFloats, weight) : splat(1);
      HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) {
        const Vector value = load_up_to(tap + i * run.step, lanes);
        sums[i] = kOp == WindowOp::max ? hn::Max(value, sums[i]) : hn::MulAdd(value, factor, sums[i]);
      }
    }
  }
  const Vector taps = splat(static_cast<float>(std::max<int64_t>(run.rows * run.columns, 1)));
  if (kOp == WindowOp::dot && run.epilogue.bias) {
    HWY_UNROLL(8) for (Vector& sum : sums) sum = finish_short(sum, run.epilogue, channel);
  }
  HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) {
    store_up_to(kOp == WindowOp::mean ? sums[i] / taps : sums[i], to + i * to_step, lanes);
  }
}

/// In groups of kCount windows. The last group may repeat some of the one before it.
template <WindowOp kOp, int kCount>
HWY_INLINE void reduce_groups(const WindowRun& run, int64_t channels, float* results, int64_t result_step) {
  for (int64_t next = 0; next < run.count; next += kCount) {
    const int64_t first = std::min(next, run.count - kCount);
    const auto reduce = [&](int64_t channel, int64_t lanes) HWY_ATTR ANYFER_INLINE_LAMBDA {
      reduce_vector<kOp, kCount>(run, run.input + first * run.step + channel, channel, lanes,
                                 results + first * result_step + channel, result_step);
    };
    int64_t done = 0;
    for (; done + kLanes <= channels; done += kLanes) reduce(done, kLanes);
    if (done < channels) reduce(done, channels - done);
  }
}

/// Depthwise windows of kColumns taps that are kStride taps apart. They overlap, so each input is loaded once for all.
template <int kColumns, int kStride>
HWY_NOINLINE void slide_windows(const WindowRun& run, int64_t channels, float* results, int64_t result_step) {
  const int64_t step = run.column_step;
  for (int64_t next = 0; next < run.count; next += kSlidingWindows) {
    const int64_t first = std::min(next, run.count - kSlidingWindows);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      Vector sums[kSlidingWindows];
      HWY_UNROLL(8) for (Vector& sum : sums) sum = hn::Zero(kFloats);
      for (int64_t row = 0; row < run.rows; ++row) {
        const float* input = run.input + first * run.step + row * run.row_step + channel;
        Vector weights[kColumns];
        HWY_UNROLL(8) for (int x = 0; x < kColumns; ++x) {
          weights[x] =
              hn::Load(kFloats, run.weights + row * run.weight_row_step + x * run.weight_column_step + channel);
        }
        HWY_UNROLL(24) for (int x = 0; x < (kSlidingWindows - 1) * kStride + kColumns; ++x, input += step) {
          Vector value = hn::LoadU(kFloats, input);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
          asm("" : "+v"(value.raw));  // Or GCC loads it again for each product.
#endif
          HWY_UNROLL(8) for (int i = 0; i < kSlidingWindows; ++i) {
            const int tap = x - i * kStride;
            if (tap >= 0 && tap < kColumns) sums[i] = hn::MulAdd(value, weights[tap], sums[i]);
          }
        }
      }
      // Only the last row is new to the cache. The processor does not foresee lines that are read by channel.
      const float* ahead =
          run.input + (first + 2 * kSlidingWindows) * run.step + (run.rows - 1) * run.row_step + channel;
      if (channel % kCacheLineFloats == 0) {
        HWY_UNROLL(16) for (int x = 0; x < kSlidingWindows * kStride; ++x) hwy::Prefetch(ahead + x * step);
        HWY_UNROLL(8) for (int i = 0; i < kSlidingWindows; ++i) hwy::Prefetch(run.outputs.at(first + i, channel));
      }
      if (run.epilogue.bias) {
        HWY_UNROLL(8) for (Vector& sum : sums) sum = finish_short(sum, run.epilogue, channel);
      }
      float* to = results + first * result_step + channel;
      HWY_UNROLL(8) for (int i = 0; i < kSlidingWindows; ++i) hn::StoreU(sums[i], kFloats, to + i * result_step);
    }
  }
}

template <WindowOp kOp>
void reduce_windows(const WindowRun& run, int64_t channels, float* results, int64_t result_step) {
  if (kOp == WindowOp::dot && run.count >= kSlidingWindows && channels % kLanes == 0) {
    const bool is_dense = run.step == run.column_step, is_strided = run.step == 2 * run.column_step;
    if (run.columns == 3 && is_dense) return slide_windows<3, 1>(run, channels, results, result_step);
    if (run.columns == 3 && is_strided) return slide_windows<3, 2>(run, channels, results, result_step);
    if (run.columns == 5 && is_dense) return slide_windows<5, 1>(run, channels, results, result_step);
    if (run.columns == 7 && is_dense) return slide_windows<7, 1>(run, channels, results, result_step);
  }
  if (run.count >= kTileRows) return reduce_groups<kOp, kTileRows>(run, channels, results, result_step);
  reduce_groups<kOp, 1>(run, channels, results, result_step);
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
