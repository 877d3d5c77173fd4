#include "backends/cpu/int8/filters.hpp"

#include <bit>

#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

bool suits_columns(const Conv& conv, const IntegerRoutines& routines) {
  return routines.multiply_columns && conv.is_depthwise() && conv.y.size == 3 && conv.x.size == 3 &&
         !conv.has_shifted_filters();
}

}  // namespace

PackedFilters::PackedFilters(const Conv& conv, float unit, const IntegerRoutines& routines, WeightStore& store)
    : is_by_columns(suits_columns(conv, routines)),
      segment_taps(conv.groups == 1 && conv.x.dilation == 1 ? conv.x.size : 1),
      segments(conv.y.size * conv.x.size / segment_taps),
      words(ceil_div(segment_taps * conv.weights.shape()[1], routines.word_elements)),
      is_depthwise_(conv.is_depthwise()),
      word_elements_(conv.is_depthwise() && !is_by_columns ? 2 : routines.word_elements) {
  if (is_depthwise_) segments = round_up(segments, 2);
  const int64_t groups = conv.is_depthwise() ? 1 : conv.groups, group_outputs = conv.output_channels() / groups;
  const int64_t widest = conv.is_depthwise() ? kMaxPanelWidth : routines.panel_width;
  for (int64_t group = 0; group < groups; ++group) {
    for (Panel channels : panels_of(group_outputs, widest, routines.lanes * (is_depthwise_ ? 2 : 1))) {
      channels.first += group * group_outputs;
      panels.push_back({channels, conv.is_depthwise() ? channels.first : group * conv.weights.shape()[1], width_});
      width_ += channels.width;
    }
  }

  const IntegerConv& integer = *conv.integer;
  const int input_zero =
      integer.input.zero_point + flip_of(integer.input.dtype) - routines.input_flip(DType::u8, element_bytes());
  const Fingerprint scales = integer.weight_scales.fingerprint(), bias = conv.bias.fingerprint();
  const std::string format =
      text("int8 {} {} {} {:x} {:x}", routines.name, conv.groups, segment_taps, scales[0], scales[1]);
  weights_ = store.packed(conv.weights, format,
                          [&] { return pack_all(conv, routines.begin ? kTileWords * routines.panel_width : 0); });
  const std::string columns =
      text("columns of {} {:x} {:x} {:x} {:x} {}", format, bias[0], bias[1],
           std::bit_cast<uint32_t>(integer.input.scale), std::bit_cast<uint32_t>(unit), input_zero);
  columns_ = store.packed(conv.weights, columns, [&] { return tabulate_columns(conv, unit, input_zero); });
  if (std::ranges::all_of(std::span(words_in(columns_) + width_, width_), std::logical_not())) return;
  ones_ = store.packed(conv.weights, "ones for " + format, [&] {
    Tensor ones({DType::i32, {round_up(depth(), kTileWords), routines.lanes}});
    pack(std::vector<int16_t>(conv.weights.count() / conv.output_channels()), 1, ones.values<int32_t>().data(), 0,
         routines.lanes);
    return ones;
  });
}

Tensor PackedFilters::tabulate_columns(const Conv& conv, float unit, int input_zero) const {
  const std::vector<FilterSummary> filters = conv.filter_summaries();
  const std::span<const float> scales = conv.integer->weight_scales.values<float>(), biases = conv.bias.values<float>();
  Tensor table({DType::i32, {4, width_}});
  const std::span<int32_t> integers = table.values<int32_t>();
  const std::span<float> factors = table.values<float>().subspan(2 * width_);
  for (const PackedPanel& panel : panels) {
    for (int i = 0; i < panel.channels.count; ++i) {
      const int64_t channel = panel.channels.first + i, column = panel.first_column + i;
      integers[column] = -input_zero * filters[channel].sum;
      integers[width_ + column] = shift_of(filters[channel]);
      factors[column] = 1.0 * conv.integer->input.scale * scales[channel] / unit;
      factors[width_ + column] = biases[channel] / unit;
    }
  }
  return table;
}

Tensor PackedFilters::pack_all(const Conv& conv, int64_t spare_words) const {
  const std::vector<FilterSummary> filters = conv.filter_summaries();
  Tensor packed({DType::i32, {width_ * depth() + spare_words}});
  for (const PackedPanel& panel : panels) {
    int32_t* const to = &packed.values<int32_t>()[panel.first_column * depth()];
    for (int64_t i = 0, channel = panel.channels.first; i < panel.channels.count; ++i, ++channel)
      pack(conv.integer_filter(channel), shift_of(filters[channel]), to, static_cast<int>(i), panel.channels.width);
  }
  return packed;
}

const int32_t* PackedFilters::words_in(const std::shared_ptr<Buffer>& buffer) {
  return reinterpret_cast<const int32_t*>(pointer_to({buffer.get()}));
}

void PackedFilters::pack(std::span<const int16_t> filter, int shift, int32_t* panel, int column, int width) const {
  if (is_by_columns) {
    for (int tap = 0; tap < 9; ++tap) panel[tap % 3 * width + column] |= (filter[tap] & 0xFF) << tap / 3 * 8;
    return;
  }
  if (is_depthwise_) {
    for (size_t tap = 0; tap < filter.size(); ++tap)
      reinterpret_cast<int16_t*>(panel)[tap * width + column] = filter[tap];
    return;
  }
  const int64_t taps = segments * segment_taps, channels = std::ssize(filter) / taps;
  const int bits = 32 / word_elements_;
  for (int64_t segment = 0; segment < segments; ++segment) {
    int32_t* word = panel + column + segment * words * width;
    int filled = 0;
    for (int64_t tap = segment * segment_taps; tap < (segment + 1) * segment_taps; ++tap) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        *word |= static_cast<int32_t>(((filter[channel * taps + tap] + shift) & ((1U << bits) - 1)) << filled);
        filled = (filled + bits) % 32;
        if (filled == 0) word += width;
      }
    }
  }
}

}  // namespace anyfer::cpu
