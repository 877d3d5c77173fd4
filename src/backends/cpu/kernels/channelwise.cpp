// Depthwise convolution and pooling: windows in which each channel keeps to itself.

#include "backends/cpu/kernels/images.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cpu {
namespace {

/// The sums of a stretch of this many pixels and a panel of channels stay in the first-level cache.
constexpr int64_t kStretchPixels = 4 * kTileRows, kPanelChannels = 64;

/// The taps of an output's window that lie inside the input.
Span inner_taps(const Window& window, int64_t output, int64_t input_length) {
  const auto taps_before = [&](int64_t index) {
    return std::min(ceil_div(std::max<int64_t>(index - window.input_index(output, 0), 0), window.dilation),
                    window.size);
  };
  return {taps_before(0), taps_before(input_length)};
}

template <class Op>
double channelwise_cycles(const Step& step, const Routines& simd) {
  const ImageLayout output(step.output);
  const double taps = step.as<Op>()->y.size * step.as<Op>()->x.size;
  return output.pixels() * ceil_div(output.channels, simd.lanes) * (1.5 * taps + 12);
}

/// Cuts the output into rows and panels, and each row into stretches of windows that have the same taps in the image.
template <class Op>
class ChannelwiseKernel : public TaskKernel {
 public:
  int64_t task_count() const override { return row_parts_.size() * panel_parts_.size(); }

 protected:
  struct Stretch {
    int64_t x, count;
    Span taps;
  };

  ChannelwiseKernel(const Step& step, const Target& target)
      : simd(target.simd), input(step.inputs[0]), output(step.output), y(step.as<Op>()->y), x(step.as<Op>()->x) {
    panels_ = panels_of(output.channels, kPanelChannels, simd.lanes);
    const int64_t tasks = target.tasks_for(channelwise_cycles<Op>(step, simd));
    row_parts_ = Partition(output.batch * output.height, tasks);
    panel_parts_ = Partition(panels_.size(), tasks / row_parts_.size());
    const Span inner = inner_outputs(x, input.width);
    for (int64_t column = 0; column < output.width; column += stretches.back().count) {
      const int64_t left = inner.contains(column) ? inner.end - column : 1;
      const int64_t count = left < kStretchPixels + kTileRows ? left : kStretchPixels;
      stretches.push_back({column, count, inner_taps(x, column, input.width)});
    }
  }

  /// Calls visit(a row's first output pixel, its vertical taps, the panel, the first tap's row at the panel's
  /// channels).
  template <class Visit>
  void for_each_row(int64_t task, const TaskMemory& memory, const Visit& visit) const {
    const Span part = panel_parts_[task % panel_parts_.size()];
    for (auto [row, end] = row_parts_[task / panel_parts_.size()]; row < end; ++row) {
      const Position at{row / output.height, row % output.height, 0};
      const Span taps = inner_taps(y, at.y, input.height);
      const float* pixels = memory.floats(0) + input.offset({at.image, y.input_index(at.y, taps.begin), 0});
      for (int64_t i = part.begin; i < part.end; ++i) visit(at, taps, panels_[i], pixels + panels_[i].first);
    }
  }

  /// The stretch's windows in `rows` rows that start at `pixels`.
  WindowRun run_of(const Stretch& stretch, const float* pixels, int64_t x_stride, int64_t rows) const {
    return {.input = pixels + x.input_index(stretch.x, stretch.taps.begin) * x_stride,
            .count = stretch.count,
            .step = x.stride * x_stride,
            .rows = rows,
            .columns = stretch.taps.size(),
            .row_step = y.dilation * input.y_stride,
            .column_step = x.dilation * x_stride};
  }

  const Routines& simd;
  ImageLayout input, output;
  Window y, x;
  std::vector<Stretch> stretches;

 private:
  std::vector<Panel> panels_;
  Partition row_parts_, panel_parts_;
};

/// [tap][width], where the width holds the channels.
Tensor pack_channelwise_weights(const Conv& conv, int64_t width) {
  const int64_t taps = conv.y.size * conv.x.size;
  Tensor packed({DType::f32, {taps, width}});
  write_view(packed, {{conv.groups, taps}, {1, width}}, conv.weights);
  return packed;
}

class DepthwiseConv final : public ChannelwiseKernel<Conv> {
 public:
  DepthwiseConv(const Step& step, const Target& target, WeightStore& weights)
      : ChannelwiseKernel(step, target),
        result_(step, weights),
        tap_floats_(round_up(output.channels, kMaxLanes)),
        weights_(weights.packed(step.as<Conv>()->weights, "depthwise",
                                [&] { return pack_channelwise_weights(*step.as<Conv>(), tap_floats_); })) {}

  int64_t scratch_floats() const override { return (kStretchPixels + kTileRows) * kPanelChannels; }

  void run(int64_t task, const TaskMemory& memory) const override {
    for_each_row(task, memory, [&](Position at, Span taps, const Panel& panel, const float* pixels) {
      for (const Stretch& stretch : stretches) {
        WindowRun run = run_of(stretch, pixels, input.x_stride, taps.size());
        run.weights = floats_in(weights_) + (taps.begin * x.size + stretch.taps.begin) * tap_floats_ + panel.first;
        run.weight_row_step = x.size * tap_floats_;
        run.weight_column_step = tap_floats_;
        at.x = stretch.x;
        float* const results = memory.output_floats() + output.offset(at) + panel.first;
        run.outputs = {results, output.x_stride, 1};
        run.epilogue = ShortEpilogue::of(result_.epilogue(), panel.first);
        if (run.epilogue.bias) {
          simd.window_dot(run, panel.count, results, output.x_stride);
          continue;
        }
        simd.window_dot(run, panel.count, memory.scratch, panel.width);
        simd.finish({memory.scratch, 0, panel.width}, result_.pixels(memory, at, 1, stretch.count), panel,
                    result_.epilogue());
      }
    });
  }

 private:
  ConvOutput result_;
  int64_t tap_floats_;
  std::shared_ptr<Buffer> weights_;
};

/// Pools down the columns into one row of scratch memory, and then along that row.
class Pooling final : public ChannelwiseKernel<Pool> {
 public:
  Pooling(const Step& step, const Target& target, WeightStore&)
      : ChannelwiseKernel(step, target),
        reduce_(step.as<Pool>()->kind == Pool::Kind::max ? simd.window_max : simd.window_mean) {}

  int64_t scratch_floats() const override { return input.width * kPanelChannels; }

  void run(int64_t task, const TaskMemory& memory) const override {
    for_each_row(task, memory, [&](Position at, Span taps, const Panel& panel, const float* pixels) {
      reduce_({pixels, input.width, input.x_stride, taps.size(), 1, y.dilation * input.y_stride}, panel.count,
              memory.scratch, panel.width);
      for (const Stretch& stretch : stretches) {
        at.x = stretch.x;
        reduce_(run_of(stretch, memory.scratch, panel.width, 1), panel.count,
                memory.output_floats() + output.offset(at) + panel.first, output.x_stride);
      }
    });
  }

 private:
  decltype(Routines::window_max) reduce_;
};

}  // namespace

std::optional<Offer> offer_depthwise_conv(const Step& step, const Target& target) {
  const Conv* conv = step.as<Conv>();
  if (!conv || !conv->is_depthwise() || !step.inputs[0].view.is_contiguous_along(1)) return std::nullopt;
  return offer_of<DepthwiseConv>(channelwise_cycles<Conv>(step, target.simd), step, target);
}

std::optional<Offer> offer_pool(const Step& step, const Target& target) {
  if (!step.as<Pool>()) return std::nullopt;
  return offer_of<Pooling>(channelwise_cycles<Pool>(step, target.simd), step, target);
}

}  // namespace anyfer::cpu
