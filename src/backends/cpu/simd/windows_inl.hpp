// Depthwise convolution and pooling: a vector holds neighbouring channels, and several windows share each weight.

namespace anyfer::cpu::HWY_NAMESPACE {

enum class WindowOp : uint8_t { dot, max, mean };

/// One vector of channels, of which `lanes` exist, of kCount windows that start at `input`.
template <WindowOp kOp, int kCount>
HWY_INLINE void reduce_vector(const WindowRun& run, const float* input, const float* weights, int64_t lanes, float* to,
                              int64_t to_step) {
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
      reduce_vector<kOp, kCount>(run, run.input + first * run.step + channel, run.weights + channel, lanes,
                                 results + first * result_step + channel, result_step);
    };
    int64_t done = 0;
    for (; done + kLanes <= channels; done += kLanes) reduce(done, kLanes);
    if (done < channels) reduce(done, channels - done);
  }
}

template <WindowOp kOp>
void reduce_windows(const WindowRun& run, int64_t channels, float* results, int64_t result_step) {
  if (run.count >= kTileRows) return reduce_groups<kOp, kTileRows>(run, channels, results, result_step);
  reduce_groups<kOp, 1>(run, channels, results, result_step);
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
