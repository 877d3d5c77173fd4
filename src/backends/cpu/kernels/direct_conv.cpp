// Any convolution, as a matrix product: a row is the window of an output pixel, and a column is an output channel.
// Windows are read where they lie, through a table of offsets. Only those of a tile that meets the padding are copied.

#include "backends/cpu/kernels/images.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

/// The weights that a task goes through for each tile should stay in the second-level cache.
constexpr int64_t kTaskWeightFloats = 64 << 10;

int64_t depth_of(const Conv& conv) { return conv.weights.count() / conv.output_channels(); }

double estimate_cycles(const Step& step, const Routines& simd) {
  const Conv& conv = *step.as<Conv>();
  const double vectors = conv.groups * ceil_div(conv.output_channels() / conv.groups, simd.lanes);
  return ImageLayout(step.output).pixels() * vectors * (depth_of(conv) + 12.0);
}

/// [group][panel][tap][input channel][panel.width]
Tensor pack_weights(const Conv& conv, const std::vector<Panel>& panels) {
  const int64_t depth = depth_of(conv), taps = conv.y.size * conv.x.size, inputs = depth / taps;
  Tensor packed({DType::f32, {conv.groups, panels.back().first + panels.back().width, depth}});
  float* to = packed.values<float>().data();
  const float* filter = conv.weights.values<float>().data();
  for (int64_t group = 0; group < conv.groups; ++group) {
    for (const Panel& panel : panels) {
      for (int64_t k = 0; k < depth; ++k, to += panel.width) {
        const float* from = filter + k % inputs * taps + k / inputs;
        for (int column = 0; column < panel.count; ++column) to[column] = from[column * depth];
      }
      filter += panel.count * depth;
    }
  }
  return packed;
}

class DirectConv final : public TaskKernel {
 public:
  DirectConv(const Step& step, const Target& target, WeightStore& weights)
      : DirectConv(*step.as<Conv>(), step, target, weights) {}

  int64_t task_count() const override { return groups_ * panel_parts_.size() * pixel_parts_.size(); }
  int64_t scratch_floats() const override { return kTileRows * depth_; }

  void run(int64_t task, const TaskMemory& memory) const override {
    const Span pixels = pixel_parts_[task % pixel_parts_.size()];
    const Span panels = panel_parts_[task / pixel_parts_.size() % panel_parts_.size()];
    const int64_t group = task / pixel_parts_.size() / panel_parts_.size();
    const float* input = memory.floats(0) + group * group_inputs_ * input_.channel_stride;
    const float* weights = floats_in(weights_) + group * round_up(group_outputs_, simd_.lanes) * depth_;

    Position next = output_.layout().position(pixels.begin);
    for (int64_t left = pixels.size(); left > 0; left -= kTileRows) {
      const Tile tile = next_tile(next, static_cast<int>(std::min<int64_t>(left, kTileRows)), input, memory);
      for (int64_t i = panels.begin; i < panels.end; ++i) {
        Panel panel = panels_[i];
        const float* columns = weights + panel.first * depth_;
        alignas(64) float sums[kTileRows * kMaxPanelWidth];
        simd_.multiply({tile.rows, tile.count, tile.offsets, depth_, columns, panel.width, sums, columns});
        panel.first += group * group_outputs_;
        output_.store(sums, std::span(tile.outputs, tile.count), panel);
      }
    }
  }

 private:
  struct Tile {
    int count;
    const int32_t* offsets;
    const float* rows[kTileRows];
    OutputPixel outputs[kTileRows];
  };

  DirectConv(const Conv& conv, const Step& step, const Target& target, WeightStore& weights)
      : simd_(target.simd),
        input_(step.inputs[0]),
        output_(step, simd_, weights),
        y_(conv.y),
        x_(conv.x),
        inner_y_(inner_outputs(y_, input_.height)),
        inner_x_(inner_outputs(x_, input_.width)),
        groups_(conv.groups),
        group_inputs_(conv.input_channels() / groups_),
        group_outputs_(conv.output_channels() / groups_),
        depth_(depth_of(conv)),
        panels_(panels_of(group_outputs_, simd_)),
        copy_offsets_(even_offsets(depth_, 1)),
        weights_(weights.packed(conv.weights, text("direct {} in {} groups", simd_.name, groups_),
                                [&] { return pack_weights(conv, panels_); })) {
    window_offsets_.reserve(depth_);
    for_each_tap({}, [&](const Position& tap) {
      for (int64_t c = 0; c < group_inputs_; ++c) {
        window_offsets_.push_back(static_cast<int32_t>(input_.offset(tap) + c * input_.channel_stride));
      }
    });
    const int64_t tasks = ceil_div(target.tasks_for(estimate_cycles(step, simd_)), groups_);
    const int64_t pixels = output_.layout().pixels();
    panel_parts_ = Partition(panels_.size(), std::max(ceil_div(group_outputs_ * depth_, kTaskWeightFloats),
                                                      tasks / ceil_div(pixels, kTileRows)));
    pixel_parts_ = Partition(pixels, ceil_div(tasks, panel_parts_.size()), kTileRows);
  }

  template <class Visit>
  void for_each_tap(const Position& corner, const Visit& visit) const {
    for (int64_t row = 0; row < y_.size; ++row) {
      for (int64_t column = 0; column < x_.size; ++column) {
        visit({corner.image, corner.y + row * y_.dilation, corner.x + column * x_.dilation});
      }
    }
  }

  /// The `count` output pixels from `next` on, which moves past them.
  Tile next_tile(Position& next, int count, const float* input, const TaskMemory& memory) const {
    Tile tile;
    tile.count = count;
    Position corners[kTileRows];
    bool is_inner = true;
    for (int i = 0; i < count; ++i, output_.layout().advance(next)) {
      is_inner &= inner_y_.contains(next.y) && inner_x_.contains(next.x);
      corners[i] = {next.image, y_.input_index(next.y, 0), x_.input_index(next.x, 0)};
      tile.outputs[i] = output_.pixel(memory, next);
    }
    tile.offsets = is_inner ? window_offsets_.data() : copy_offsets_.data();
    for (int i = 0; i < count; ++i) {
      tile.rows[i] =
          is_inner ? input + input_.offset(corners[i]) : copy_window(input, corners[i], memory.scratch + i * depth_);
    }
    return tile;
  }

  const float* copy_window(const float* input, const Position& corner, float* window) const {
    float* to = window;
    for_each_tap(corner, [&](const Position& tap) {
      static constexpr float kZero = 0;
      const Matrix<const float> from = input_.contains(tap)
                                           ? Matrix<const float>{input + input_.offset(tap), 0, input_.channel_stride}
                                           : Matrix<const float>{&kZero, 0, 0};
      simd_.copy(from, {to, 0, 1}, 1, group_inputs_);
      to += group_inputs_;
    });
    return window;
  }

  const Routines& simd_;
  ImageLayout input_;
  ConvOutput output_;
  Window y_, x_;
  Span inner_y_, inner_x_;
  int64_t groups_, group_inputs_, group_outputs_, depth_;
  std::vector<Panel> panels_;  ///< Of one group.
  std::vector<int32_t> window_offsets_, copy_offsets_;
  std::shared_ptr<Buffer> weights_;
  Partition panel_parts_, pixel_parts_;
};

}  // namespace

std::optional<Offer> offer_direct_conv(const Step& step, const Target& target) {
  const Conv* conv = step.as<Conv>();
  if (!conv || (conv->is_depthwise() && step.inputs[0].view.is_contiguous_along(1))) return std::nullopt;
  return offer_of<DirectConv>(estimate_cycles(step, target.simd), step, target);
}

}  // namespace anyfer::cpu
