// Depthwise convolution and pooling: windows in which each channel keeps to itself.

#include "backends/cpu/kernels/images.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cpu {
namespace {

/// The taps of an output's window that lie inside the input.
Span inner_taps(const Window& window, int64_t output, int64_t input_length) {
  const auto taps_before = [&](int64_t index) {
    return std::min(ceil_div(std::max<int64_t>(index - window.input_index(output, 0), 0), window.dilation),
                    window.size);
  };
  return {taps_before(0), taps_before(input_length)};
}

template <class Op>
double estimate_cycles(const Step& step, const Routines& simd) {
  const ImageLayout output(step.output);
  const double taps = step.as<Op>()->y.size * step.as<Op>()->x.size;
  return output.pixels() * ceil_div(output.channels, simd.lanes) * (1.5 * taps + 12);
}

/// Cuts each row of the output into runs of windows that have the same taps inside the image.
template <class Op>
class ChannelwiseKernel : public TaskKernel {
 public:
  int64_t task_count() const override { return row_parts_.size() * panel_parts_.size(); }

 protected:
  ChannelwiseKernel(const Step& step, const Target& target)
      : input_(step.inputs[0]),
        output_(step.output),
        y_(step.as<Op>()->y),
        x_(step.as<Op>()->x),
        panels_(panels_of(output_.channels, target.simd)) {
    const int64_t tasks = target.tasks_for(estimate_cycles<Op>(step, target.simd));
    row_parts_ = Partition(output_.batch * output_.height, tasks);
    panel_parts_ = Partition(panels_.size(), tasks / row_parts_.size());
    const Span inner = inner_outputs(x_, input_.width);
    for (int64_t x = 0; x < output_.width; x += stretches_.back().count) {
      const int64_t count = inner.contains(x) ? std::min<int64_t>(inner.end - x, kTileRows) : 1;
      stretches_.push_back({x, static_cast<int>(count), inner_taps(x_, x, input_.width)});
    }
  }

  /// Calls visit(run, its first output pixel, its first tap's index in the window, panels).
  template <class Visit>
  void for_each_run(int64_t task, const float* input, const Visit& visit) const {
    const Span part = panel_parts_[task % panel_parts_.size()];
    const auto panels = std::span(panels_).subspan(part.begin, part.size());
    WindowRun run{.step = x_.stride * input_.x_stride,
                  .row_step = y_.dilation * input_.y_stride,
                  .column_step = x_.dilation * input_.x_stride};
    for (auto [row, end] = row_parts_[task / panel_parts_.size()]; row < end; ++row) {
      const int64_t image = row / output_.height, y = row % output_.height;
      const Span rows = inner_taps(y_, y, input_.height);
      run.rows = rows.size();
      for (const auto& [x, count, columns] : stretches_) {
        run.input = input + input_.offset({image, y_.input_index(y, rows.begin), x_.input_index(x, columns.begin)});
        run.count = count;
        run.columns = columns.size();
        visit(run, Position{image, y, x}, rows.begin * x_.size + columns.begin, panels);
      }
    }
  }

 private:
  struct Stretch {
    int64_t x;
    int count;
    Span taps;
  };

  ImageLayout input_, output_;
  Window y_, x_;
  std::vector<Panel> panels_;
  std::vector<Stretch> stretches_;
  Partition row_parts_, panel_parts_;
};

/// [tap][width], where the width holds the channels.
Tensor pack_weights(const Conv& conv, int64_t width) {
  const int64_t taps = conv.y.size * conv.x.size;
  Tensor packed({DType::f32, {taps, width}});
  write_view(packed, {{conv.groups, taps}, {1, width}}, conv.weights);
  return packed;
}

class DepthwiseConv final : public ChannelwiseKernel<Conv> {
 public:
  DepthwiseConv(const Step& step, const Target& target, WeightStore& weights)
      : ChannelwiseKernel(step, target),
        simd_(target.simd),
        result_(step, simd_, weights),
        tap_floats_(round_up(result_.layout().channels, kMaxLanes)),
        row_floats_(step.as<Conv>()->x.size * tap_floats_),
        weights_(weights.packed(step.as<Conv>()->weights, "depthwise",
                                [&] { return pack_weights(*step.as<Conv>(), tap_floats_); })) {}

  void run(int64_t task, const TaskMemory& memory) const override {
    for_each_run(task, memory.floats(0), [&](WindowRun& run, Position at, int64_t tap, std::span<const Panel> panels) {
      run.weights = floats_in(weights_) + tap * tap_floats_;
      run.weight_row_step = row_floats_;
      run.weight_column_step = tap_floats_;
      OutputPixel pixels[kTileRows];
      for (int i = 0; i < run.count; ++i, ++at.x) pixels[i] = result_.pixel(memory, at);
      for (const Panel& panel : panels) {
        alignas(64) float sums[kTileRows * kMaxPanelWidth];
        simd_.window_dot(run, panel, sums);
        result_.store(sums, std::span(pixels, run.count), panel);
      }
    });
  }

 private:
  const Routines& simd_;
  ConvOutput result_;
  int64_t tap_floats_, row_floats_;
  std::shared_ptr<Buffer> weights_;
};

class Pooling final : public ChannelwiseKernel<Pool> {
 public:
  Pooling(const Step& step, const Target& target, WeightStore&)
      : ChannelwiseKernel(step, target),
        simd_(target.simd),
        result_(step.output),
        reduce_(step.as<Pool>()->kind == Pool::Kind::max ? simd_.window_max : simd_.window_mean) {}

  void run(int64_t task, const TaskMemory& memory) const override {
    for_each_run(task, memory.floats(0), [&](WindowRun& run, Position at, int64_t, std::span<const Panel> panels) {
      float* output = memory.output_floats() + result_.offset(at);
      for (const Panel& panel : panels) {
        alignas(64) float values[kTileRows * kMaxPanelWidth];
        reduce_(run, panel, values);
        simd_.copy({values, panel.width, 1}, {output + panel.first, result_.x_stride, 1}, run.count, panel.count);
      }
    });
  }

 private:
  const Routines& simd_;
  ImageLayout result_;
  decltype(Routines::window_max) reduce_;
};

}  // namespace

std::optional<Offer> offer_depthwise_conv(const Step& step, const Target& target) {
  const Conv* conv = step.as<Conv>();
  if (!conv || !conv->is_depthwise() || !step.inputs[0].view.is_contiguous_along(1)) return std::nullopt;
  return offer_of<DepthwiseConv>(estimate_cycles<Conv>(step, target.simd), step, target);
}

std::optional<Offer> offer_pool(const Step& step, const Target& target) {
  if (!step.as<Pool>()) return std::nullopt;
  return offer_of<Pooling>(estimate_cycles<Pool>(step, target.simd), step, target);
}

}  // namespace anyfer::cpu
