// Convolution along rows, as in models of sound, by Winograd's F(4, 4), with about half of the multiplications.
//
// A filter is cut into pieces of four taps, and a row into tiles of four output pixels. Piece s of tile t reads the
// same seven input pixels as piece 0 of tile t + s. So each tile's input is transformed once, and at each of the seven
// points one matrix product sums over the pieces and the input channels. With a dilation of d, every d-th pixel of a
// row makes a line of its own.

#include <numeric>

#include "backends/cpu/kernels/images.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

constexpr int64_t kMostRowTiles = 8 * kTileRows;  ///< In a task.

/// How a step is cut into tasks, each of which has some tiles of one line.
struct RowBlocking {
  int64_t pieces, lines;
  int64_t inputs;   ///< The channels, in whole vectors.
  Partition tiles;  ///< Of the longest line.

  RowBlocking(const Step& step, const Target& target) {
    constexpr int64_t kCachedFloats = 48 << 10;  // A task's points stay in the second-level cache.
    const Window& window = step.as<Conv>()->x;
    const ImageLayout output(step.output);
    pieces = ceil_div(window.size, kRowOutput);
    lines = output.batch * output.height * std::min<int64_t>(window.dilation, output.width);
    inputs = round_up(step.inputs[0].shape()[1], target.simd.lanes);
    const int64_t count = ceil_div(output.width, window.dilation * kRowOutput);
    const int64_t groups =
        std::clamp<int64_t>(kCachedFloats / (kRowInput * kTileRows * inputs), 3, kMostRowTiles / kTileRows);
    tiles = {count, std::max(ceil_div(count, groups * kTileRows), ceil_div(target.threads, lines)), kTileRows};
  }

  int64_t task_count() const { return lines * tiles.size(); }
};

double row_winograd_cycles(const Step& step, const Target& target) {
  constexpr double kInputCycles = 50, kOutputCycles = 90;  // To transform a vector of channels of a tile.
  // The points take two or three times the memory of the taps, which only a filter that serves many pixels repays.
  constexpr double kKeepingCycles = 128;
  const RowBlocking blocking(step, target);
  const double rows = static_cast<double>(blocking.tiles.count()) / blocking.tiles.size();
  const double vectors = ceil_div(step.output.shape()[1], target.simd.lanes);
  const double weight_vectors = vectors * kRowInput * blocking.pieces * blocking.inputs;
  const double task = (rows + blocking.pieces - 1) * blocking.inputs / target.simd.lanes * kInputCycles +
                      rows * vectors * kOutputCycles + (rows + 2) * weight_vectors;
  return task * round_up(blocking.task_count(), target.threads) + kKeepingCycles * weight_vectors;
}

/// What each of a piece's taps adds to a point p: a power of p, over the product of (p - q) for the other points q.
std::array<double, kRowOutput> tap_factors(int point) {
  const auto value_of = [](int index) { return index == 0 ? 0.0 : kRowPoints[(index - 1) / 2] * (index % 2 ? 1 : -1); };
  std::array<double, kRowOutput> factors{1};
  for (int other = 0; other < kRowInput; ++other) {
    if (other != point) factors[0] /= value_of(point) - value_of(other);
  }
  for (int tap = 1; tap < kRowOutput; ++tap) factors[tap] = factors[tap - 1] * value_of(point);
  return factors;
}

/// [panel][point][piece][input channel][panel.width]
Tensor pack_row_points(const Conv& conv, const std::vector<Panel>& panels, const RowBlocking& blocking) {
  const int64_t taps = conv.x.size, inputs = conv.input_channels(), depth = blocking.pieces * blocking.inputs;
  Tensor packed({DType::f32, {panels.back().first + panels.back().width, kRowInput, depth}});
  float* to = packed.values<float>().data();
  for (const Panel& panel : panels) {
    const float* filters = conv.weights.values<float>().data() + panel.first * inputs * taps;
    for (int point = 0; point < kRowInput; ++point) {
      const std::array<double, kRowOutput> factors = tap_factors(point);
      for (int64_t first = 0; first < taps; first += kRowOutput, to += blocking.inputs * panel.width) {
        const int64_t count = std::min<int64_t>(taps - first, kRowOutput);
        for (int64_t column = 0; column < panel.count; ++column) {
          const float* piece = filters + column * inputs * taps + first;
          for (int64_t input = 0; input < inputs; ++input, piece += taps)
            to[input * panel.width + column] = std::inner_product(piece, piece + count, factors.begin(), 0.0);
        }
      }
    }
  }
  return packed;
}

class RowWinogradConv final : public TaskKernel {
 public:
  RowWinogradConv(const Step& step, const Target& target, WeightStore& weights)
      : simd_(target.simd),
        window_(step.as<Conv>()->x),
        input_(step.inputs[0]),
        output_(step, weights),
        blocking_(step, target),
        panels_(panels_of(output_.layout().channels, simd_.panel_width, simd_.lanes)),
        input_stride_(point_stride((blocking_.tiles.longest() + blocking_.pieces - 1) * blocking_.inputs)),
        output_stride_(point_stride(blocking_.tiles.longest() * simd_.panel_width)),
        zeros_(input_.channels),
        weights_(weights.packed(step.as<Conv>()->weights, text("row winograd {}", simd_.name),
                                [&] { return pack_row_points(*step.as<Conv>(), panels_, blocking_); })) {}

  int64_t task_count() const override { return blocking_.task_count(); }
  int64_t scratch_floats() const override { return kRowInput * (input_stride_ + output_stride_); }

  void run(int64_t task, const TaskMemory& memory) const override {
    // The lines of one row take turns, as their pixels lie between each other's.
    const ImageLayout& image = output_.layout();
    const int64_t step = window_.dilation, phases = std::min(step, image.width);
    const int64_t row = task / phases / blocking_.tiles.size();
    const Span part = blocking_.tiles[task / phases % blocking_.tiles.size()];
    const Position first{row / image.height, row % image.height, task % phases + part.begin * kRowOutput * step};
    if (first.x >= image.width) return;
    const int64_t pixels = std::min(part.size() * kRowOutput, ceil_div(image.width - first.x, step));
    const int64_t tiles = ceil_div(pixels, kRowOutput);

    float* outputs = memory.scratch;                       // [point][tile][panel.width]
    float* inputs = outputs + kRowInput * output_stride_;  // [point][tile][input channel]
    load_tiles(first, tiles + blocking_.pieces - 1, memory.floats(0), inputs);
    const float* rows[kMostRowTiles];
    for (int64_t tile = 0; tile < tiles; ++tile) rows[tile] = inputs + tile * blocking_.inputs;
    Product product{.rows = rows, .row_count = tiles, .depth = blocking_.pieces * blocking_.inputs};
    product.panel = floats_in(weights_);
    for (const Panel& panel : panels_) {
      const int64_t point_floats = product.depth * panel.width;
      product.width = panel.width;
      for (int point = 0; point < kRowInput; ++point, product.panel += point_floats) {
        Upcoming upcoming{.weights = {product.panel + point_floats, point_floats}};
        product.start = point * input_stride_;
        simd_.multiply(product, upcoming, outputs + point * output_stride_);
      }
      store_tiles(first, pixels, panel, outputs, memory);
    }
  }

 private:
  /// `first` is the first tile's first output pixel.
  void load_tiles(const Position& first, int64_t tiles, const float* input, float* points) const {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const float* pixels[kRowInput];
      for (int i = 0; i < kRowInput; ++i) {
        const Position at{first.image, first.y, window_.input_index(first.x, tile * kRowOutput + i)};
        pixels[i] = input_.contains(at) ? input + input_.offset(at) : zeros_.data();
      }
      simd_.row_winograd_input(pixels, input_.channels, points + tile * blocking_.inputs, input_stride_);
    }
  }

  void store_tiles(Position at, int64_t pixels, const Panel& panel, const float* points,
                   const TaskMemory& memory) const {
    constexpr int64_t kAtOnce = kTileRows * kRowOutput;
    alignas(64) float sums[kAtOnce * kMaxPanelWidth];
    for (; pixels > 0; pixels -= kAtOnce, at.x += kAtOnce * window_.dilation, points += kTileRows * panel.width) {
      OutputPixels line = output_.pixels(memory, at, 1, std::min(pixels, kAtOnce));
      line.output.column_stride *= window_.dilation;
      line.residual.column_stride *= window_.dilation;
      simd_.row_winograd_output(points, output_stride_, ceil_div(line.columns, kRowOutput), panel.width, sums);
      simd_.finish({sums, 0, panel.width}, line, panel, output_.epilogue());
    }
  }

  const Routines& simd_;
  Window window_;
  ImageLayout input_;
  ConvOutput output_;
  RowBlocking blocking_;
  std::vector<Panel> panels_;
  int64_t input_stride_, output_stride_;
  std::vector<float> zeros_;  ///< A pixel of the padding.
  std::shared_ptr<Buffer> weights_;
};

}  // namespace

std::optional<Offer> offer_row_winograd_conv(const Step& step, const Target& target) {
  const Conv* conv = step.as<Conv>();
  if (!conv || conv->y != Window{} || conv->x.size < 3 || conv->x.stride != 1 || conv->groups != 1 ||
      conv->has_thin_input()) {
    return std::nullopt;
  }
  return offer_of<RowWinogradConv>(row_winograd_cycles(step, target), step, target);
}

}  // namespace anyfer::cpu
