// 3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications. A task takes a few tiles of 4x4
// output pixels through all three phases, so that what lies between them stays in its cache:
//   1. each tile's 6x6 input pixels become 36 points for each input channel;
//   2. at each point, a matrix product turns input channels into output channels;
//   3. each tile's 36 points become its output pixels.
// A filter's 36 points are four times its size. Where few tiles use them, computing them again is faster than fetching
// them from memory, so the "compact" kernel keeps the 9 taps and transforms a slab of input channels at a time.

#include "backends/cpu/kernels/images.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

constexpr int kTaps = 9;
constexpr int64_t kMaxTiles = 5 * kTileRows;  ///< In a task. The points of more would leave the second-level cache.
constexpr int64_t kSlabChannels = 32;

/// How a step is cut into tasks.
struct Blocking {
  int64_t tiles_down, tiles_across, panel_width;
  Partition tiles, panels;
  double cycles;
};

double winograd_conv_cycles(const Step& step, const Target& target, bool is_compact, const Blocking& blocking) {
  constexpr double kInputCycles = 250, kOutputCycles = 350;  // To transform a vector of channels of a tile.
  const int lanes = target.simd.lanes;
  // To come by a vector of weights: from its taps or the last-level cache in each task, and from memory once a run.
  const double weight_cycles = is_compact ? 5 : 2, memory_cycles = lanes * (is_compact ? 0.125 : 1.0);
  const int64_t inputs = step.inputs[0].shape()[1], outputs = step.output.shape()[1];
  const double output_vectors = ceil_div(outputs, lanes), panels = ceil_div(outputs, blocking.panel_width);
  const double vectors = output_vectors * blocking.panels.longest() / panels;
  const double rows = static_cast<double>(blocking.tiles.count()) / blocking.tiles.size();
  // Each group of rows costs a little, and more so in a narrow panel.
  const double groups = ceil_div(blocking.tiles.longest(), kTileRows) * panels / output_vectors;
  const double task = rows * (ceil_div(inputs, lanes) * kInputCycles + vectors * kOutputCycles) +
                      (rows + groups + weight_cycles) * kWinogradPoints * inputs * vectors;
  // Threads finish half a task apart on average, even if each has as many.
  const double turns =
      round_up(blocking.tiles.size() * blocking.panels.size(), target.threads) + (target.threads - 1) / 4.0;
  return task * turns + memory_cycles * kWinogradPoints * inputs * output_vectors;
}

/// More tiles in a task use each weight more often, but leave fewer tasks for the threads. Sharing tiles between tasks,
/// with some of the panels each, repeats the first phase. This finds the cheapest balance.
Blocking choose_blocking(const Step& step, const Target& target, bool is_compact) {
  const ImageLayout output(step.output);
  const int64_t down = ceil_div(output.height, kWinogradOutput), across = ceil_div(output.width, kWinogradOutput);
  const int64_t tiles = output.batch * down * across;
  Blocking best{.cycles = HUGE_VAL};
  for (int64_t width = target.simd.panel_width; width >= 2 * target.simd.lanes; width /= 2) {
    const int64_t panels = ceil_div(output.channels, width);
    for (int64_t most = kMaxTiles; most > 0; --most) {
      const Partition by_tile(tiles, ceil_div(tiles, most), most % kTileRows == 0 ? kTileRows : 1);
      for (int64_t parts = 1; parts <= std::min<int64_t>(panels, target.threads); ++parts) {
        Blocking blocking{down, across, width, by_tile, Partition(panels, parts)};
        blocking.cycles = winograd_conv_cycles(step, target, is_compact, blocking);
        if (blocking.cycles < best.cycles) best = blocking;
      }
    }
  }
  return best;
}

/// [panel][input channel][tap][panel.width]
Tensor pack_taps(const Conv& conv, const std::vector<Panel>& panels, const Routines& simd) {
  const int64_t depth = conv.input_channels() * kTaps;
  Tensor packed({DType::f32, {panels.back().first + panels.back().width, depth}});
  for (const Panel& panel : panels) {
    simd.copy({conv.weights.values<float>().data() + panel.first * depth, 1, depth},
              {packed.values<float>().data() + panel.first * depth, panel.width, 1}, depth, panel.count);
  }
  return packed;
}

/// [panel][point][input channel][panel.width]
Tensor pack_points(const Conv& conv, const std::vector<Panel>& panels, const Routines& simd) {
  const Tensor taps = pack_taps(conv, panels, simd);
  const int64_t inputs = conv.input_channels();
  Tensor packed({DType::f32, {taps.shape()[0], kWinogradPoints, inputs}});
  for (const Panel& panel : panels) {
    simd.winograd_filters(taps.values<float>().data() + panel.first * inputs * kTaps, inputs, panel.width,
                          packed.values<float>().data() + panel.first * inputs * kWinogradPoints, inputs * panel.width);
  }
  return packed;
}

template <bool kCompact>
class WinogradConv final : public TaskKernel {
 public:
  WinogradConv(const Step& step, const Target& target, WeightStore& weights)
      : simd_(target.simd),
        input_(step.inputs[0]),
        output_(step, weights),
        top_(step.as<Conv>()->y.pad_begin),
        left_(step.as<Conv>()->x.pad_begin),
        blocking_(choose_blocking(step, target, kCompact)),
        panels_(panels_of(output_.layout().channels, blocking_.panel_width, simd_.lanes)),
        slab_width_(kCompact ? kSlabChannels : round_up(input_.channels, simd_.lanes)),
        slabs_(ceil_div(input_.channels, slab_width_)),
        input_stride_(point_stride(blocking_.tiles.longest() * slab_width_)),
        output_stride_(point_stride(blocking_.tiles.longest() * blocking_.panel_width)),
        filter_stride_(kCompact ? point_stride(slab_width_ * blocking_.panel_width) : 0),
        zeros_(input_.channels),
        weights_(weights.packed(
            step.as<Conv>()->weights, text("winograd {} {} {}", kCompact, simd_.name, blocking_.panel_width),
            [&] { return (kCompact ? pack_taps : pack_points)(*step.as<Conv>(), panels_, simd_); })) {}

  int64_t task_count() const override { return blocking_.tiles.size() * blocking_.panels.size(); }
  int64_t scratch_floats() const override {
    return kWinogradPoints * (slabs_ * input_stride_ + output_stride_ + filter_stride_);
  }

  void run(int64_t task, const TaskMemory& memory) const override {
    const Span tiles = blocking_.tiles[task % blocking_.tiles.size()];
    const Span panels = blocking_.panels[task / blocking_.tiles.size()];
    float* filters = memory.scratch;                              // [point][input channel][panel.width]
    float* outputs = filters + kWinogradPoints * filter_stride_;  // [point][tile][panel.width]
    float* inputs = outputs + kWinogradPoints * output_stride_;   // [slab][point][tile][slab_width_]
    const float* rows[kMaxTiles];
    OutputPixels pixels[kMaxTiles];
    for (int64_t i = 0; i < tiles.size(); ++i) {
      const Position corner = corner_of(tiles.begin + i);
      load_tile(corner, memory.floats(0), inputs + i * slab_width_);
      rows[i] = inputs + i * slab_width_;
      pixels[i] = output_.pixels(memory, corner, std::min<int64_t>(output_.layout().height - corner.y, kWinogradOutput),
                                 std::min<int64_t>(output_.layout().width - corner.x, kWinogradOutput));
    }
    // The next task's share of the input rows that the row of tiles after its own adds.
    const Position next = corner_of(tiles.end);
    Upcoming upcoming{.input = input_.region(memory.floats(0),
                                             {next.image, next.y - top_ + kWinogradInput, next.x * kWinogradOutput},
                                             tiles.size() * kWinogradOutput * kWinogradOutput)};
    for (const Panel& panel : std::span(panels_).subspan(panels.begin, panels.size())) {
      for (int64_t slab = 0; slab < slabs_; ++slab)
        multiply({rows, tiles.size()}, slab, panel, upcoming, filters, outputs);
      for (int64_t i = 0; i < tiles.size(); ++i) {
        alignas(64) float sums[kWinogradOutput * kWinogradOutput * kMaxPanelWidth];
        simd_.winograd_output(outputs + i * panel.width, output_stride_, panel.width, sums);
        simd_.finish({sums, kWinogradOutput * panel.width, panel.width}, pixels[i], panel, output_.epilogue());
      }
    }
  }

 private:
  /// The tile's first output pixel.
  Position corner_of(int64_t tile) const {
    const int64_t row = tile / blocking_.tiles_across;
    return {row / blocking_.tiles_down, row % blocking_.tiles_down * kWinogradOutput,
            tile % blocking_.tiles_across * kWinogradOutput};
  }

  int64_t channels_in(int64_t slab) const { return std::min(slab_width_, input_.channels - slab * slab_width_); }

  void load_tile(const Position& corner, const float* input, float* points) const {
    const Position first{corner.image, corner.y - top_, corner.x - left_};
    const Span columns{std::max<int64_t>(-first.x, 0), std::min<int64_t>(input_.width - first.x, kWinogradInput)};
    const float* pixels[kWinogradInput][kWinogradInput];
    std::fill_n(pixels[0], kWinogradPoints, zeros_.data());
    for (int64_t y = std::max<int64_t>(-first.y, 0); y < std::min<int64_t>(input_.height - first.y, kWinogradInput);
         ++y) {
      const int64_t row = input_.offset(first) + y * input_.y_stride;
      for (int64_t x = columns.begin; x < columns.end; ++x) pixels[y][x] = input + (row + x * input_.x_stride);
    }
    for (int64_t slab = 0; slab < slabs_; ++slab, points += kWinogradPoints * input_stride_) {
      simd_.winograd_input(pixels[0], slab * slab_width_, channels_in(slab), points, input_stride_);
    }
  }

  void multiply(Product product, int64_t slab, const Panel& panel, Upcoming& upcoming, float* filters,
                float* outputs) const {
    constexpr int kStored = kCompact ? kTaps : kWinogradPoints;
    const int64_t depth = channels_in(slab), point_floats = depth * panel.width;
    const float* weights =
        floats_in(weights_) + (panel.first * input_.channels + slab * slab_width_ * panel.width) * kStored;
    if (kCompact) simd_.winograd_filters(weights, depth, panel.width, filters, filter_stride_);
    if (kCompact) upcoming.weights = {weights + kTaps * point_floats, kTaps * point_floats};
    product.depth = depth;
    product.width = panel.width;
    product.accumulates = slab > 0;
    for (int point = 0; point < kWinogradPoints; ++point) {
      product.start = (slab * kWinogradPoints + point) * input_stride_;
      product.panel = kCompact ? filters + point * filter_stride_ : weights + point * point_floats;
      if (!kCompact) upcoming.weights = {product.panel + point_floats, point_floats};
      simd_.multiply(product, upcoming, outputs + point * output_stride_);
    }
  }

  const Routines& simd_;
  ImageLayout input_;
  ConvOutput output_;
  int64_t top_, left_;  ///< The padding.
  Blocking blocking_;
  std::vector<Panel> panels_;
  int64_t slab_width_, slabs_, input_stride_, output_stride_, filter_stride_;
  std::vector<float> zeros_;  ///< A pixel of the padding.
  std::shared_ptr<Buffer> weights_;
};

template <bool kCompact>
std::optional<Offer> offer(const Step& step, const Target& target) {
  const auto fits = [](const Window& window) { return window.size == 3 && window.stride == 1 && window.dilation == 1; };
  const Conv* conv = step.as<Conv>();
  if (!conv || !fits(conv->y) || !fits(conv->x) || conv->groups != 1 || conv->has_thin_input()) return std::nullopt;
  return offer_of<WinogradConv<kCompact>>(choose_blocking(step, target, kCompact).cycles, step, target);
}

}  // namespace

std::optional<Offer> offer_winograd_conv(const Step& step, const Target& target) { return offer<false>(step, target); }

std::optional<Offer> offer_compact_winograd_conv(const Step& step, const Target& target) {
  return offer<true>(step, target);
}

}  // namespace anyfer::cpu
