// Any integer convolution. A task stages its blocks of pixels in turn, and for each goes through its panels of
// channels, and through the block in strips for each panel. Panels that are small enough share one pass.

#include <cmath>

#include "backends/cpu/int8/blocks.hpp"
#include "backends/cpu/int8/filters.hpp"
#include "backends/cpu/int8/kernels.hpp"

namespace anyfer::cpu {
namespace {

/// So many words of weights stay in the cache from one strip to the next.
constexpr int64_t kResidentWords = 8 << 10;

double integer_conv_cycles(const Step& step, const IntegerRoutines& routines) {
  const Conv& conv = *step.as<Conv>();
  const int64_t groups = conv.is_depthwise() ? 1 : conv.groups, taps = conv.y.size * conv.x.size;
  const double vectors = groups * ceil_div(conv.output_channels() / groups, routines.lanes);
  const double terms = conv.is_depthwise() ? 1.0 * taps : 1.0 * taps * conv.weights.shape()[1] / routines.word_elements;
  // Without VNNI, the addition is another, and bytes also need their pairs added.
  const double instructions = routines.needs_small_weights ? 2.5 : routines.word_elements == 4 ? 1 : 1.5;
  const int64_t pixels = ImageLayout(step.output).pixels();
  // AMX works on whole tiles, whose rows must mostly be gathered first, and whose sums pass through memory. These
  // numbers are not measured. They are set so that only filters of more than 128 weights get it without tuning.
  const double products =
      routines.begin ? round_up(pixels, kIntegerStrip / 2) * (0.5 * round_up(std::lround(terms), kTileWords) + 16)
                     : pixels * terms * instructions;
  return vectors * (products + 12 * pixels) + conv.weights.count() / 8.0;
}

bool has_small_weights(const Conv& conv) {
  return std::ranges::all_of(conv.filter_summaries(), [](const FilterSummary& filter) {
    return std::max(-filter.lowest, filter.highest) <= kLargestSmallWeight;
  });
}

IntegerEpilogue epilogue_of(const Conv& conv) {
  const IntegerConv& integer = *conv.integer;
  IntegerEpilogue epilogue{conv.activation,
                           conv.residual,
                           rounding_of(integer.residual),
                           rounding_of(integer.sums),
                           rounding_of(integer.gate),
                           rounding_of(integer.gated),
                           rounding_of(integer.activated),
                           rounding_of(integer.output)};
  const bool ends_in_bytes = integer.output && !integer.activated && conv.residual != Residual::after_activation;
  epilogue.is_direct = ends_in_bytes && !integer.sums && conv.residual == Residual::none;
  if (const auto [kind, low, high] = conv.activation; ends_in_bytes && kind == Activation::Kind::clamp && low <= high) {
    epilogue.activation = {};
    epilogue.output.low = integer.output->quantise(low) - integer.output->zero_point;
    epilogue.output.high = integer.output->quantise(high) - integer.output->zero_point;
  }
  return epilogue;
}

class IntegerConvKernel final : public TaskKernel {
 public:
  IntegerConvKernel(const Step& step, const Target& target, const IntegerRoutines& routines, WeightStore& weights)
      : IntegerConvKernel(*step.as<Conv>(), step, target.tasks_for(integer_conv_cycles(step, routines)), routines,
                          weights) {}

  int64_t task_count() const override { return block_parts_.size() * panel_parts_.size(); }
  int64_t scratch_floats() const override { return staging_floats() + round_up(std::ssize(blocks_.window_offsets), 4); }

  void run(int64_t task, const TaskMemory& memory) const override {
    if (routines_.begin) routines_.begin();
    for (auto [block, end] = block_parts_[task % block_parts_.size()]; block < end; ++block)
      run_block(blocks_[block], panel_parts_[task / block_parts_.size()], memory);
    if (routines_.end) routines_.end();
  }

 private:
  IntegerConvKernel(const Conv& conv, const Step& step, int64_t tasks, const IntegerRoutines& routines,
                    WeightStore& weights)
      : routines_(routines),
        output_bytes_(size_of(step.output.dtype)),
        residual_bytes_(size_of(step.inputs.back().dtype)),
        epilogue_(epilogue_of(conv)),
        filters_(conv, epilogue_.unit(), routines, weights),
        multiply_(filters_.is_by_columns ? routines.multiply_columns
                  : conv.is_depthwise()  ? routines.multiply_depthwise
                                         : routines.multiply),
        // Tasks share out the weights or the input, whichever is larger, so that it is read only once.
        panel_parts_(filters_.panels.size(), conv.weights.count() > element_count(step.inputs[0].shape()) ? tasks : 1),
        blocks_(step, routines, filters_.element_bytes(), ceil_div(tasks, panel_parts_.size())),
        block_parts_(blocks_.size(), ceil_div(tasks, panel_parts_.size())) {
    panel_parts_ = Partition(filters_.panels.size(), std::max(panel_parts_.size(), tasks / block_parts_.size()));
    for (int64_t tap = 0; tap < conv.y.size * conv.x.size; tap += filters_.segment_taps)
      segments_.push_back(blocks_.tap_offset(tap / conv.x.size, tap % conv.x.size));
    segments_.resize(filters_.segments);
  }

  int64_t staging_floats() const { return ceil_div(blocks_.scratch_bytes(), sizeof(float)); }

  void run_block(const PixelBlocks::Block& block, Span panels, const TaskMemory& memory) const {
    const uint8_t* input =
        blocks_.stage(block, memory.inputs[0], reinterpret_cast<uint8_t*>(memory.scratch), routines_);
    auto* window_sums = reinterpret_cast<int32_t*>(memory.scratch + staging_floats());
    alignas(64) int32_t sums[kIntegerStrip * kMaxPanelWidth];
    // The routines read past the last pixel, so the last strip's tables repeat that one.
    const int64_t last_strip = (block.pixels() - 1) / kIntegerStrip * kIntegerStrip;
    const int32_t* tables[] = {blocks_.window_offsets.data(), blocks_.output_offsets.data(),
                               blocks_.residual_offsets.data()};
    int32_t last_tables[3][kIntegerStrip];
    for (int table = 0; table < 3; ++table) {
      for (int i = 0; i < kIntegerStrip; ++i)
        last_tables[table][i] = tables[table][std::min(last_strip + i, block.pixels() - 1)];
    }

    IntegerProduct product{.segments = segments_.data(), .segment_count = filters_.segments, .words = filters_.words};
    IntegerStrip strip{.sums = sums, .output = memory.output + blocks_.output.offset(block.corner) * output_bytes_};
    if (epilogue_.residual != Residual::none)
      strip.residual = memory.inputs[1] + blocks_.residual.offset(block.corner) * residual_bytes_;
    const int64_t together = std::max<int64_t>(kResidentWords / (filters_.depth() * routines_.panel_width), 1);
    for (int64_t pass = panels.begin; pass < panels.end; pass += together) {
      for (int64_t first = 0; first < block.pixels(); first += kIntegerStrip) {
        const auto table = [&](int which) { return first == last_strip ? last_tables[which] : tables[which] + first; };
        product.rows = table(0);
        strip.output_offsets = table(1);
        strip.residual_offsets = table(2);
        product.row_count = strip.pixels = std::min<int64_t>(block.pixels() - first, kIntegerStrip);
        for (int64_t i = pass; i < std::min(pass + together, panels.end); ++i) {
          const PackedFilters::PackedPanel& panel = filters_.panels[i];
          product.input = input + panel.first_input * filters_.element_bytes();
          // The first strip fetches the next panel.
          product.upcoming = filters_.weights(panel) + (first == 0 ? filters_.depth() * panel.channels.width : 0);
          const bool begins_group = i == panels.begin || filters_.panels[i - 1].first_input != panel.first_input;
          if (filters_.ones() && begins_group) sum_windows(product, sums, window_sums + first);
          run_strip(panel, product, strip, sums, window_sums + first);
        }
      }
    }
  }

  void run_strip(const PackedFilters::PackedPanel& panel, IntegerProduct& product, IntegerStrip& strip, int32_t* sums,
                 const int32_t* window_sums) const {
    product.weights = filters_.weights(panel);
    product.start = filters_.start(panel);
    product.width = panel.channels.width;
    strip.panel = panel.channels;
    strip.scales = filters_.scales(panel);
    strip.biases = filters_.biases(panel);
    for (int64_t pixel = 0; strip.residual && pixel < strip.pixels; ++pixel)
      __builtin_prefetch(strip.residual + (strip.residual_offsets[pixel] + strip.panel.first) * residual_bytes_);
    multiply_(product, sums);
    if (filters_.ones())
      routines_.subtract_zero_points(sums, round_up(strip.pixels, 4), product.width, window_sums,
                                     filters_.zero_points(panel));
    routines_.finish(strip, epilogue_);
  }

  void sum_windows(IntegerProduct product, int32_t* vectors, int32_t* to) const {
    alignas(64) static constexpr int32_t kZeros[kMaxLanes] = {};
    product.weights = filters_.ones();
    product.start = kZeros;
    product.width = routines_.lanes;
    routines_.multiply(product, vectors);
    for (int64_t row = 0; row < round_up(product.row_count, 4); ++row) to[row] = vectors[row * product.width];
  }

  const IntegerRoutines& routines_;
  int output_bytes_, residual_bytes_;
  IntegerEpilogue epilogue_;
  PackedFilters filters_;
  decltype(IntegerRoutines::multiply) multiply_;
  Partition panel_parts_;
  PixelBlocks blocks_;
  Partition block_parts_;
  std::vector<int32_t> segments_;
};

}  // namespace

std::optional<Offer> offer_integer_conv(const Step& step, const Target& target, const IntegerRoutines& routines) {
  if (!step.as<Conv>() || !step.as<Conv>()->integer) return std::nullopt;
  const Conv& conv = *step.as<Conv>();
  if ((routines.begin || routines.needs_small_weights) && conv.is_depthwise()) return std::nullopt;
  if (routines.needs_small_weights && !has_small_weights(conv)) return std::nullopt;
  return Offer{integer_conv_cycles(step, routines), [&step, target, &routines](WeightStore& weights) {
                 return std::make_unique<IntegerConvKernel>(step, target, routines, weights);
               }};
}

}  // namespace anyfer::cpu
