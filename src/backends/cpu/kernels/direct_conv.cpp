// Any convolution, as a matrix product: a row is the window of an output pixel, and a column is an output channel.
// Windows are read where they lie. A task goes through its pixels in strips, and through its panels for each strip.

#include <algorithm>

#include "backends/cpu/kernels/window_finder.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

/// So many weights stay in the cache from one strip to the next.
constexpr int64_t kResidentFloats = 32 << 10;

int64_t depth_of(const Conv& conv) { return conv.weights.count() / conv.output_channels(); }

double direct_conv_cycles(const Step& step, const Routines& simd) {
  const Conv& conv = *step.as<Conv>();
  const double vectors = conv.groups * ceil_div(conv.output_channels() / conv.groups, simd.lanes);
  const double fetching = conv.weights.count() / 2.0;  // From memory.
  return vectors * ImageLayout(step.output).pixels() * (depth_of(conv) + 12.0) + fetching;
}

/// [group][panel][tap][input channel][panel.width]
Tensor pack_weights(const Conv& conv, const std::vector<Panel>& panels, const Routines& simd) {
  const int64_t depth = depth_of(conv), taps = conv.y.size * conv.x.size, inputs = depth / taps;
  Tensor packed({DType::f32, {conv.groups, panels.back().first + panels.back().width, depth}});
  float* to = packed.values<float>().data();
  const float* filters = conv.weights.values<float>().data();
  for (int64_t group = 0; group < conv.groups; ++group) {
    for (const Panel& panel : panels) {
      for (int64_t tap = 0; tap < taps; ++tap, to += inputs * panel.width) {
        simd.copy({filters + tap, taps, depth}, {to, panel.width, 1}, inputs, panel.count);
      }
      filters += panel.count * depth;
    }
  }
  return packed;
}

template <DType kType>
bool fits_in(const Tensor& weights) {
  constexpr size_t kBytesAtOnce = 64 << 10;
  for (std::span<const std::byte> rest = weights.bytes(); !rest.empty();) {
    const std::span<const std::byte> bytes = rest.first(std::min(rest.size(), kBytesAtOnce));
    const Tensor part = Tensor::from_bytes({DType::f32, {std::ssize(bytes) / size_of(DType::f32)}}, bytes);
    const Tensor again = part.converted(kType).converted(DType::f32);
    if (!std::ranges::equal(part.values<float>(), again.values<float>())) return false;
    rest = rest.subspan(bytes.size());
  }
  return true;
}

/// A large matrix that came as f16 or as bytes stays so, and takes no more memory than in its file. Each of its panels
/// is widened as it is needed, into scratch memory that a deeper one would make too large.
DType storage_for(const Conv& conv, WeightStore& store) {
  constexpr int64_t kLeastCount = 1 << 20, kMostDepth = 1 << 14;
  if (!conv.is_pixelwise() || conv.groups > 1 || conv.weights.count() < kLeastCount || depth_of(conv) > kMostDepth)
    return DType::f32;
  if (store.ask(fits_in<DType::i8>, conv.weights)) return DType::i8;
  return store.ask(fits_in<DType::f16>, conv.weights) ? DType::f16 : DType::f32;
}

class DirectConv final : public TaskKernel {
 public:
  DirectConv(const Step& step, const Target& target, WeightStore& weights)
      : DirectConv(*step.as<Conv>(), step, target, weights) {}

  int64_t task_count() const override { return groups_ * panel_parts_.size() * pixel_parts_.size(); }
  int64_t scratch_floats() const override { return widened_floats() + windows_.scratch_floats(); }

  void run(int64_t task, const TaskMemory& memory) const override {
    const int64_t across = panel_parts_.size(), down = pixel_parts_.size(), group = task / across / down;
    const Span pixels = pixel_parts_[(shares_panels_ ? task : task / across) % down];
    const Span panels = panel_parts_[(shares_panels_ ? task / down : task) % across];
    if (storage_ == DType::f32) {
      const int64_t first = group * round_up(group_outputs_, simd_.lanes) + panels_[panels.begin].first;
      return multiply(group, pixels, panels, floats_in(weights_) + first * depth_, memory);
    }
    for (int64_t i = panels.begin; i < panels.end; ++i) {
      const std::byte* narrow = pointer_to({weights_.get()}) + panels_[i].first * depth_ * size_of(storage_);
      const int64_t count = panels_[i].width * depth_;
      storage_ == DType::f16 ? simd_.widen(reinterpret_cast<const uint16_t*>(narrow), memory.scratch, count)
                             : simd_.widen_bytes(reinterpret_cast<const uint8_t*>(narrow), true, memory.scratch, count);
      multiply(group, pixels, {i, i + 1}, memory.scratch, memory);
    }
  }

 private:
  int64_t widened_floats() const {
    return storage_ == DType::f32 ? 0 : round_up(simd_.panel_width * depth_, kCacheLineFloats);
  }

  /// `weights` are those of the first of the panels.
  void multiply(int64_t group, Span pixels, Span panels, const float* weights, const TaskMemory& memory) const {
    const int64_t first = panels_[panels.begin].first;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const Position at = output_.layout().position(pixel);
      const int64_t left = std::min(pixels.end - pixel, output_.even_pixels() - pixel % output_.even_pixels());
      const int64_t most = round_up(ceil_div(left, ceil_div(left, kStripPixels)), kTileRows);
      Product product =
          windows_.find(memory.floats(0), group, at, std::min(left, most), memory.scratch + widened_floats());
      const OutputPixels strip = output_.pixels(memory, at, 1, product.row_count);
      const bool are_cold = pixel == pixels.begin || panels.size() * simd_.panel_width * depth_ > kResidentFloats;
      pixel += product.row_count;
      Upcoming upcoming{.input = windows_.upcoming(memory.floats(0), pixel, product.row_count)};
      for (int64_t i = panels.begin; i < panels.end; ++i) {
        Panel panel = panels_[i];
        product.panel = weights + (panel.first - first) * depth_;
        product.width = panel.width;
        const bool starts_again = i + 1 == panels.end && pixel < output_.layout().pixels();
        const int64_t next = starts_again ? first : panel.first + panel.width;
        if (are_cold) upcoming.weights = {weights + (next - first) * depth_, panel.width * depth_};
        panel.first += group * group_outputs_;
        simd_.convolve(product, upcoming, strip, panel, output_.epilogue());
      }
    }
  }

  DirectConv(const Conv& conv, const Step& step, const Target& target, WeightStore& weights)
      : simd_(target.simd),
        windows_(conv, step),
        output_(step, weights),
        groups_(conv.groups),
        group_outputs_(conv.output_channels() / groups_),
        depth_(depth_of(conv)),
        panels_(panels_of(group_outputs_, simd_.panel_width, simd_.lanes)),
        storage_(storage_for(conv, weights)),
        weights_(weights.packed(conv.weights, text("direct {} in {} groups", simd_.name, groups_),
                                [&] { return pack_weights(conv, panels_, simd_).converted(storage_); })),
        shares_panels_(conv.weights.count() > element_count(step.inputs[0].shape())) {
    const int64_t tasks = ceil_div(target.tasks_for(direct_conv_cycles(step, simd_)), groups_);
    const int64_t pixels = output_.layout().pixels(), strips = ceil_div(pixels, kStripPixels);
    const int64_t fewest = storage_ != DType::f32 ? tasks
                           : shares_panels_       ? std::min<int64_t>(tasks, target.threads)
                                                  : 1;
    panel_parts_ = Partition(panels_.size(), std::max(fewest, tasks / strips));
    pixel_parts_ = Partition(pixels, ceil_div(tasks, panel_parts_.size()), kTileRows);
  }

  const Routines& simd_;
  WindowFinder windows_;
  ConvOutput output_;
  int64_t groups_, group_outputs_, depth_;
  std::vector<Panel> panels_;  ///< Of one group.
  DType storage_;
  std::shared_ptr<Buffer> weights_;
  /// Whether consecutive tasks, which one thread runs, have the same panels or the same pixels: whichever is larger
  /// is then read only once.
  bool shares_panels_;
  Partition panel_parts_, pixel_parts_;
};

}  // namespace

std::optional<Offer> offer_direct_conv(const Step& step, const Target& target) {
  const Conv* conv = step.as<Conv>();
  if (!conv || (conv->is_depthwise() && step.inputs[0].view.is_contiguous_along(1))) return std::nullopt;
  return offer_of<DirectConv>(direct_conv_cycles(step, target.simd), step, target);
}

}  // namespace anyfer::cpu
