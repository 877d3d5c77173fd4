// 3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications. A task takes a few tiles of 4x4
// output pixels through all three phases, so that what lies between them stays in its cache:
//   1. each tile's 6x6 input pixels become 36 points for each input channel;
//   2. at each point, a matrix product turns input channels into output channels;
//   3. each tile's 36 points become its output pixels.

#include "backends/cpu/kernels/images.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

constexpr int kCacheLineFloats = 16;

/// How a step is cut into tasks.
struct Blocking {
  int64_t tiles_down, tiles_across;
  Partition tiles, panels;
  double cycles;
};

/// More tiles in a task use each weight more often, but their points must fit in the second-level cache. Sharing tiles
/// between tasks, with some of the panels each, repeats the first phase. This finds the cheapest balance.
Blocking choose_blocking(const Step& step, const Target& target) {
  constexpr double kInputCycles = 250, kOutputCycles = 350;  // To transform a vector of channels of a tile.
  constexpr double kWeightCycles = 4;                        // To fetch a vector of weights from beyond that cache.
  constexpr int64_t kPointFloats = 96 << 10;
  const ImageLayout output(step.output);
  const int64_t inputs = step.inputs[0].shape()[1], panels = ceil_div(output.channels, target.simd.panel_width);
  const double input_vectors = ceil_div(inputs, target.simd.lanes);
  const double output_vectors = ceil_div(output.channels, target.simd.lanes);

  Blocking best{ceil_div(output.height, kWinogradOutput), ceil_div(output.width, kWinogradOutput), {}, {}, HUGE_VAL};
  const int64_t tiles = output.batch * best.tiles_down * best.tiles_across;
  const int64_t most_tiles = std::max<int64_t>(kPointFloats / kWinogradPoints / (inputs + kMaxPanelWidth), 30);
  for (int64_t task_tiles = kTileRows; task_tiles <= most_tiles; task_tiles += kTileRows) {
    for (int64_t panel_parts = 1; panel_parts <= std::min<int64_t>(panels, target.threads); ++panel_parts) {
      const Partition by_tile(tiles, ceil_div(tiles, task_tiles), kTileRows), by_panel(panels, panel_parts);
      const double rows = static_cast<double>(tiles) / by_tile.size();
      const double vectors = output_vectors * by_panel.longest() / panels;
      const double task = rows * (input_vectors * kInputCycles + vectors * kOutputCycles) +
                          (rows + kWeightCycles) * kWinogradPoints * inputs * vectors;
      // Threads finish half a task apart on average, even if each has as many.
      const double cycles =
          task * (round_up(by_tile.size() * panel_parts, target.threads) + (target.threads - 1) / 4.0);
      if (cycles < best.cycles) best = {best.tiles_down, best.tiles_across, by_tile, by_panel, cycles};
    }
  }
  return best;
}

/// A filter's three taps as a polynomial at each point p, divided by the product of (p - q) over the other points q.
std::array<float, kWinogradInput> filter_points(float g0, float g1, float g2) {
  constexpr float kA = kWinogradA, kB = kWinogradB, kA2 = kA * kA, kB2 = kB * kB;
  constexpr float kAtZero = 1 / (kA2 * kB2), kAtA = 1 / (2 * kA2 * (kA2 - kB2)), kAtB = 1 / (2 * kB2 * (kB2 - kA2));
  const float even_a = g0 + kA2 * g2, even_b = g0 + kB2 * g2;
  return {g0 * kAtZero,
          (even_a + kA * g1) * kAtA,
          (even_a - kA * g1) * kAtA,
          (even_b + kB * g1) * kAtB,
          (even_b - kB * g1) * kAtB,
          g2};
}

/// Writes a 3x3 filter's 36 points, `stride` apart.
void transform_filter(const float* filter, float* to, int64_t stride) {
  std::array<float, kWinogradInput> columns[3];
  for (int x = 0; x < 3; ++x) columns[x] = filter_points(filter[x], filter[3 + x], filter[6 + x]);
  for (int y = 0; y < kWinogradInput; ++y) {
    for (const float point : filter_points(columns[0][y], columns[1][y], columns[2][y])) {
      *to = point;
      to += stride;
    }
  }
}

/// [panel][point][input channel][panel.width]
Tensor pack_weights(const Conv& conv, const std::vector<Panel>& panels) {
  const int64_t inputs = conv.input_channels();
  Tensor packed({DType::f32, {panels.back().first + panels.back().width, kWinogradPoints, inputs}});
  for (const Panel& panel : panels) {
    float* to = packed.values<float>().data() + panel.first * kWinogradPoints * inputs;
    for (int64_t c = 0; c < inputs; ++c) {
      float points[kWinogradPoints][kMaxPanelWidth];  // Scattering straight into `packed` would thrash the cache.
      for (int column = 0; column < panel.count; ++column) {
        const float* filter = conv.weights.values<float>().data() + ((panel.first + column) * inputs + c) * 9;
        transform_filter(filter, &points[0][column], kMaxPanelWidth);
      }
      for (int p = 0; p < kWinogradPoints; ++p)
        std::copy_n(points[p], panel.count, to + (p * inputs + c) * panel.width);
    }
  }
  return packed;
}

class WinogradConv final : public TaskKernel {
 public:
  WinogradConv(const Step& step, const Target& target, WeightStore& weights)
      : simd_(target.simd),
        input_(step.inputs[0]),
        output_(step, simd_, weights),
        top_(step.as<Conv>()->y.pad_begin),
        left_(step.as<Conv>()->x.pad_begin),
        blocking_(choose_blocking(step, target)),
        panels_(panels_of(output_.layout().channels, simd_)),
        input_width_(round_up(input_.channels, simd_.lanes)),
        input_stride_(point_stride(input_width_)),
        output_stride_(point_stride(simd_.panel_width)),
        offsets_(even_offsets(input_.channels, 1)),
        zeros_(input_.channels),
        weights_(weights.packed(step.as<Conv>()->weights, text("winograd {}", simd_.name),
                                [&] { return pack_weights(*step.as<Conv>(), panels_); })) {}

  int64_t task_count() const override { return blocking_.tiles.size() * blocking_.panels.size(); }
  int64_t scratch_floats() const override { return kWinogradPoints * (input_stride_ + output_stride_); }

  void run(int64_t task, const TaskMemory& memory) const override {
    const Span tiles = blocking_.tiles[task % blocking_.tiles.size()];
    const Span panels = blocking_.panels[task / blocking_.tiles.size()];
    float* inputs = memory.scratch;                             // [point][tile][input_width_]
    float* outputs = inputs + kWinogradPoints * input_stride_;  // [point][tile][panel.width]
    for (int64_t i = 0; i < tiles.size(); ++i) load_tile(tiles.begin + i, memory.floats(0), inputs + i * input_width_);
    for (const Panel& panel : std::span(panels_).subspan(panels.begin, panels.size())) {
      multiply(inputs, tiles.size(), panel, outputs);
      for (int64_t i = 0; i < tiles.size(); ++i) store_tile(tiles.begin + i, outputs + i * panel.width, panel, memory);
    }
  }

 private:
  /// An odd number of cache lines, so that a tile's points fall into different sets of the cache.
  int64_t point_stride(int64_t width) const {
    return (ceil_div(blocking_.tiles.longest() * width, kCacheLineFloats) | 1) * kCacheLineFloats;
  }

  /// The tile's first output pixel.
  Position corner_of(int64_t tile) const {
    const int64_t row = tile / blocking_.tiles_across;
    return {row / blocking_.tiles_down, row % blocking_.tiles_down * kWinogradOutput,
            tile % blocking_.tiles_across * kWinogradOutput};
  }

  void load_tile(int64_t tile, const float* input, float* points) const {
    const Position corner = corner_of(tile);
    const float* pixels[kWinogradPoints];
    for (int y = 0; y < kWinogradInput; ++y) {
      for (int x = 0; x < kWinogradInput; ++x) {
        const Position at{corner.image, corner.y + y - top_, corner.x + x - left_};
        pixels[y * kWinogradInput + x] = input_.contains(at) ? input + input_.offset(at) : zeros_.data();
      }
    }
    simd_.winograd_input(pixels, input_.channels, points, input_stride_);
  }

  void multiply(const float* inputs, int64_t tiles, const Panel& panel, float* outputs) const {
    const int64_t depth = input_.channels, point_weights = depth * panel.width;
    const float* weights = floats_in(weights_) + panel.first * kWinogradPoints * depth;
    for (int point = 0; point < kWinogradPoints; ++point, weights += point_weights) {
      // Each group of tiles fetches its share of the next point's weights.
      const float* upcoming = weights + point_weights;
      for (int64_t first = 0; first < tiles; first += kTileRows, upcoming += depth * kCacheLineFloats) {
        const int count = static_cast<int>(std::min<int64_t>(tiles - first, kTileRows));
        const float* rows[kTileRows];
        for (int i = 0; i < kTileRows; ++i) rows[i] = inputs + point * input_stride_ + (first + i) * input_width_;
        simd_.multiply({rows, count, offsets_.data(), depth, weights, panel.width,
                        outputs + point * output_stride_ + first * panel.width,
                        upcoming < weights + 2 * point_weights ? upcoming : weights});
      }
    }
  }

  void store_tile(int64_t tile, const float* points, const Panel& panel, const TaskMemory& memory) const {
    alignas(64) float sums[kWinogradOutput * kWinogradOutput * kMaxPanelWidth];
    simd_.winograd_output(points, output_stride_, panel.width, sums);
    const Position corner = corner_of(tile);
    const int64_t rows = std::min<int64_t>(output_.layout().height - corner.y, kWinogradOutput);
    const int64_t columns = std::min<int64_t>(output_.layout().width - corner.x, kWinogradOutput);
    for (int64_t y = 0; y < rows; ++y) {
      OutputPixel pixels[kWinogradOutput];
      for (int64_t x = 0; x < columns; ++x)
        pixels[x] = output_.pixel(memory, {corner.image, corner.y + y, corner.x + x});
      output_.store(sums + y * kWinogradOutput * panel.width, std::span(pixels, columns), panel);
    }
  }

  const Routines& simd_;
  ImageLayout input_;
  ConvOutput output_;
  int64_t top_, left_;  ///< The padding.
  Blocking blocking_;
  std::vector<Panel> panels_;
  int64_t input_width_, input_stride_, output_stride_;
  std::vector<int32_t> offsets_;
  std::vector<float> zeros_;  ///< A pixel of the padding.
  std::shared_ptr<Buffer> weights_;
};

}  // namespace

std::optional<Offer> offer_winograd_conv(const Step& step, const Target& target) {
  const auto fits = [](const Window& window) { return window.size == 3 && window.stride == 1 && window.dilation == 1; };
  const Conv* conv = step.as<Conv>();
  if (!conv || !fits(conv->y) || !fits(conv->x) || conv->groups != 1 || conv->has_thin_input()) return std::nullopt;
  return offer_of<WinogradConv>(choose_blocking(step, target).cycles, step, target);
}

}  // namespace anyfer::cpu
