// Depthwise convolution and pooling: a vector holds neighbouring channels, and several windows share each weight.

namespace anyfer::cpu::HWY_NAMESPACE {

enum class WindowOp : uint8_t { dot, max, mean };

/// One vector of channels of kCount windows, which start at `input`.
template <WindowOp kOp, int kCount, class Load>
HWY_INLINE void reduce_vector(const WindowRun& run, const float* input, int64_t channel, float* to, int width,
                              const Load& load) {
  Vector sums[kCount];
  HWY_UNROLL(8) for (Vector& sum : sums) sum = splat(kOp == WindowOp::max ? -INFINITY : 0);
  for (int64_t row = 0; row < run.rows; ++row) {
    const float* tap = input + row * run.row_step + channel;
    int64_t weight_index = row * run.weight_row_step + channel;
    for (int64_t left = run.columns; left > 0; --left, tap += run.column_step, weight_index += run.weight_column_step) {
      const Vector weight = kOp == WindowOp::dot ? hn::Load(kFloats, run.weights + weight_index) : splat(1);
      HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) {
        const Vector value = load(tap + i * run.step);
        sums[i] = kOp == WindowOp::max ? hn::Max(value, sums[i]) : hn::MulAdd(value, weight, sums[i]);
      }
    }
  }
  const Vector taps = splat(static_cast<float>(std::max<int64_t>(run.rows * run.columns, 1)));
  HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) {
    hn::Store(kOp == WindowOp::mean ? sums[i] / taps : sums[i], kFloats, to + i * width);
  }
}

template <WindowOp kOp, int kCount>
HWY_INLINE void reduce_panel(const WindowRun& run, const float* input, Panel panel, float* sums) {
  int done = 0;
  for (; done + kLanes <= panel.count; done += kLanes) {
    reduce_vector<kOp, kCount>(run, input, panel.first + done, sums + done, panel.width,
                               [](const float* from) HWY_ATTR { return hn::LoadU(kFloats, from); });
  }
  if (done == panel.count) return;
  reduce_vector<kOp, kCount>(run, input, panel.first + done, sums + done, panel.width,
                             [&](const float* from) HWY_ATTR { return hn::LoadN(kFloats, from, panel.count - done); });
}

template <WindowOp kOp>
void reduce_windows(const WindowRun& run, const Panel& panel, float* sums) {
  if (run.count == kTileRows) return reduce_panel<kOp, kTileRows>(run, run.input, panel, sums);
  for (int i = 0; i < run.count; ++i)
    reduce_panel<kOp, 1>(run, run.input + i * run.step, panel, sums + i * panel.width);
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
