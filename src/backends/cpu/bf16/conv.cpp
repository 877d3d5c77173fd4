// Convolution with bf16 operands and f32 sums. Tensors stay f32 in memory: a task rounds the input of a band of outputs
// into its scratch memory, and multiplies blocks of that by panels of weights.

#include "backends/cpu/bf16/conv.hpp"

#include "backends/cpu/bf16/staging.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

/// Windows that are dilated far would stage more than any cache holds.
constexpr int64_t kMostStagedElements = 2 << 20;
/// A band's staged elements stay in the first cache. With weights too large for the second, bands grow to fill a part
/// of that instead, as each band reads all the weights again.
constexpr int64_t kSmallBand = 8 << 10, kLargeBand = 128 << 10, kMostResidentWeights = 256 << 10;
/// A band is at least this many times its halo, which the next band stages again.
constexpr int64_t kBandToHalo = 4;
constexpr int64_t kTasksPerThread = 2, kMostPrefetchedLines = 128;

/// [panel][chunk][tile][kChunk / 2][kTileSide][2]
Tensor pack_weights(const Conv& conv, const Staging& staging, const std::vector<Panel>& panels) {
  const std::vector<Staging::Chunk> chunks = staging.chunks();
  Tensor packed({DType::u16, {round_up(conv.output_channels(), kTileSide), std::ssize(chunks), kChunk}});
  Bf16* tiles = packed.values<Bf16>().data();
  const int64_t inputs = conv.input_channels(), taps = conv.y.size * conv.x.size, pitch = staging.pitch();
  for (const Panel& panel : panels) {
    const float* filters = conv.weights.values<float>().data() + panel.first * inputs * taps;
    for (const Staging::Chunk& chunk : chunks) {
      for (int64_t k = 0; k < chunk.length; ++k) {
        const int64_t passed = (chunk.channel % pitch + k) / pitch, channel = chunk.channel + k - passed * pitch;
        const float* weights = filters + channel * taps + chunk.row * conv.x.size + chunk.column + passed;
        for (int c = 0; c < panel.count && channel < inputs; ++c) {
          tiles[c / kTileSide * kTileElements + k / 2 * kChunk + c % kTileSide * 2 + k % 2] =
              round_to_bf16(weights[c * inputs * taps]);
        }
      }
      tiles += panel.width * kChunk;
    }
  }
  return packed;
}

double estimate_cycles(const Conv& conv, const Staging& staging, const Bf16Routines& routines) {
  const double tiles = ceil_div(staging.slots(), kTileSide) * ceil_div(conv.output_channels(), kTileSide);
  const double rounding = staging.elements(staging.slots()) / 8.0, fetching = conv.weights.count() / 4.0;
  return tiles * (staging.chunks().size() * routines.cycles_per_tile + kTileSide * 10) + rounding + fetching;
}

class Bf16Conv final : public TaskKernel {
 public:
  Bf16Conv(const Step& step, const Target& target, const Bf16Routines& routines, WeightStore& weights)
      : simd_(target.simd), routines_(routines), staging_(*step.as<Conv>(), step), output_(step, weights) {
    const Conv& conv = *step.as<Conv>();
    panels_ = panels_of(conv.output_channels(), kBlockSide, kTileSide);
    weights_ = weights.packed(conv.weights, text("bf16 {} {}", staging_.pitch(), conv.x.dilation == 1),
                              [&] { return pack_weights(conv, staging_, panels_); });
    share_out(conv, target);
    for (const Staging::Chunk& chunk : staging_.chunks()) chunk_offsets_.push_back(staging_.offset_of(chunk, band_));
  }

  bool multiplies_in_bf16() const override { return true; }
  int64_t task_count() const override { return slot_parts_.size() * panel_parts_.size(); }
  int64_t scratch_floats() const override { return ceil_div(staging_.elements(band_), 2); }

  void run(int64_t task, const TaskMemory& memory) const override {
    const Span slots = slot_parts_[task / panel_parts_.size()], panels = panel_parts_[task % panel_parts_.size()];
    const Partition bands(slots.size(), ceil_div(slots.size(), band_), kBlockSide);
    routines_.begin();
    for (int64_t i = 0; i < bands.size(); ++i) {
      const Span band{slots.begin + bands[i].begin, slots.begin + bands[i].end};
      staging_.fill(routines_, memory.floats(0), band, band_, reinterpret_cast<Bf16*>(memory.scratch));
      Upcoming upcoming;
      if (i + 1 < bands.size()) upcoming.input = staging_.upcoming(memory.floats(0), {band.end, band.end + band_});
      // Weights that are cold or large are read once, a panel at a time, while the next is fetched.
      const int64_t together = i == 0 || streams_weights_ ? 1 : panels.size();
      for (int64_t first = panels.begin; first < panels.end; first += together) {
        if (first + together < panels.end) upcoming.weights = region_of(panels_[first + together]);
        // What is upcoming is spread evenly over the products before it.
        const int64_t floats = std::max<int64_t>(upcoming.weights.floats, 0) +
                               std::max<int64_t>(upcoming.input.floats, 0) * together / (panels.end - first);
        const int64_t chunks = ceil_div(band.size(), kBlockSide) * together * std::ssize(chunk_offsets_);
        const int lines = std::min(ceil_div(floats, chunks * kCacheLineFloats), kMostPrefetchedLines);
        for (int64_t slot = band.begin; slot < band.end; slot += kBlockSide) {
          for (int64_t panel = first; panel < first + together; ++panel) {
            run_block(memory, band, slot, panels_[panel], upcoming, lines);
          }
        }
      }
    }
    routines_.end();
  }

 private:
  void share_out(const Conv& conv, const Target& target) {
    const int64_t slots = staging_.slots(), weight_count = conv.weights.count();
    const int64_t tasks = std::min<int64_t>(target.tasks_for(estimate_cycles(conv, staging_, routines_)),
                                            kTasksPerThread * target.threads);
    // Each part of the panels rounds the input again, and each part of the slots reads the weights again.
    const auto traffic = [&](int64_t parts) {
      const int64_t slot_parts = tasks / parts;
      const int64_t band = round_up(ceil_div(slots, slot_parts), kBlockSide);
      const int64_t weights = ceil_div(panels_.size(), parts) * kBlockSide * (weight_count / conv.output_channels());
      return 2 * staging_.elements(band) + weights * (1 + band / 128.0);
    };
    int64_t best = 1;
    for (int64_t parts = 2; parts <= std::min(tasks, std::ssize(panels_)); ++parts) {
      if (traffic(parts) < traffic(best)) best = parts;
    }
    panel_parts_ = Partition(panels_.size(), best);
    slot_parts_ = Partition(slots, tasks / best, kTileSide);
    streams_weights_ = weight_count / best > kMostResidentWeights;
    const int64_t halo = staging_.elements(0), per_block = staging_.elements(kBlockSide) - halo;
    const int64_t wanted = streams_weights_ ? kLargeBand : std::clamp(kBandToHalo * halo, kSmallBand, kLargeBand);
    band_ = std::min(ceil_div(wanted, per_block) * kBlockSide, round_up(slot_parts_.longest(), kBlockSide));
  }

  const Bf16* weights_of(const Panel& panel) const {
    return reinterpret_cast<const Bf16*>(floats_in(weights_)) + panel.first * chunk_offsets_.size() * kChunk;
  }

  Region region_of(const Panel& panel) const {
    return {reinterpret_cast<const float*>(weights_of(panel)), panel.width * std::ssize(chunk_offsets_) * kChunk / 2};
  }

  /// The lines that the epilogue will touch arrive while the block is multiplied.
  void prefetch(const OutputPixels& pixels, int64_t count, const Panel& panel) const {
    const bool has_residual = output_.epilogue().residual != Residual::none;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t c = panel.first; c < panel.first + panel.count; c += kCacheLineFloats) {
        __builtin_prefetch(pixels.output.at(0, i) + c, 0, 2);
        if (has_residual) __builtin_prefetch(pixels.residual.at(0, i) + c, 0, 2);
      }
    }
  }

  void run_block(const TaskMemory& memory, Span band, int64_t slot, const Panel& panel, Upcoming& upcoming,
                 int lines) const {
    const Span slots{slot, std::min(slot + kBlockSide, band.end)};
    const Bf16* first_row = reinterpret_cast<Bf16*>(memory.scratch) + (slot - band.begin) * staging_.slot_step();
    const bool is_even = output_.even_pixels() == output_.layout().pixels();
    staging_.for_each_run(slots, is_even, [&](int64_t, const Position& at, int64_t count) {
      prefetch(output_.pixels(memory, at, 1, count), count, panel);
    });
    alignas(64) float sums[kBlockSide * kBlockSide];
    routines_.multiply({first_row, staging_.slot_step(), chunk_offsets_.data(), std::ssize(chunk_offsets_),
                        weights_of(panel), static_cast<int>(round_up(slots.size(), kTileSide)), panel.width, lines},
                       upcoming, sums);
    staging_.for_each_run(slots, is_even, [&](int64_t first, const Position& at, int64_t count) {
      simd_.finish({sums + (first - slot) * kBlockSide, 0, kBlockSide}, output_.pixels(memory, at, 1, count), panel,
                   output_.epilogue());
    });
  }

  const Routines& simd_;
  const Bf16Routines& routines_;
  Staging staging_;
  ConvOutput output_;
  std::vector<Panel> panels_;
  std::shared_ptr<Buffer> weights_;
  std::vector<int64_t> chunk_offsets_;
  Partition slot_parts_, panel_parts_;
  int64_t band_ = 0;  ///< The most slots that are staged at once, in whole blocks.
  bool streams_weights_ = false;
};

}  // namespace

std::optional<Offer> offer_bf16_conv(const Step& step, const Target& target, const Bf16Routines& routines) {
  const Conv* conv = step.as<Conv>();
  if (!conv || conv->groups > 1) return std::nullopt;
  // So short a sum gains little, and its errors do not average out. In YOLOX-nano these layers would double them.
  if (conv->is_pixelwise() && conv->input_channels() <= kChunk) return std::nullopt;
  const View& input = step.inputs[0].view;
  const Staging staging(*conv, step);
  if (!input.is_contiguous_along(1) && !input.is_contiguous_along(3)) return std::nullopt;
  if (staging.elements(kBlockSide) > kMostStagedElements) return std::nullopt;
  return Offer{estimate_cycles(*conv, staging, routines), [&step, target, &routines](WeightStore& weights) {
                 return std::make_unique<Bf16Conv>(step, target, routines, weights);
               }};
}

}  // namespace anyfer::cpu
