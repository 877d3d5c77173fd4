#include "backends/cpu/int8/filters.hpp"

#include <numeric>

#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

int shift_of(const std::vector<int16_t>& filter) {
  const auto [low, high] = std::ranges::minmax(filter);
  return std::max(INT8_MIN - low, std::min(INT8_MAX - high, 0));
}

bool suits_columns(const Conv& conv, const IntegerRoutines& routines) {
  if (!routines.multiply_columns || !conv.is_depthwise() || conv.y.size != 3 || conv.x.size != 3) return false;
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel) {
    if (shift_of(conv.integer_filter(channel)) != 0) return false;
  }
  return true;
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
  Tensor packed({DType::i32, {width_ * depth() + (routines.begin ? kTileWords * routines.panel_width : 0)}});
  columns_ = Tensor({DType::i32, {2, width_}});
  factors_ = Tensor({DType::f32, {2, width_}});
  bool has_zero_points = false;
  for (const PackedPanel& panel : panels) {
    for (int i = 0; i < panel.channels.count; ++i) {
      const int64_t channel = panel.channels.first + i, column = panel.first_column + i;
      const std::vector<int16_t> filter = conv.integer_filter(channel);
      const int shift = word_elements_ == 2 ? 0 : shift_of(filter);
      has_zero_points |= shift != 0;
      pack(filter, shift, &packed.values<int32_t>()[panel.first_column * depth()], i, panel.channels.width);
      columns_.values<int32_t>()[column] = -input_zero * std::accumulate(filter.begin(), filter.end(), 0);
      columns_.values<int32_t>()[width_ + column] = shift;
      factors_.values<float>()[column] =
          1.0 * integer.input.scale * integer.weight_scales.values<float>()[channel] / unit;
      factors_.values<float>()[width_ + column] = conv.bias.values<float>()[channel] / unit;
    }
  }
  weights_ = store.plain(packed);
  if (!has_zero_points) return;
  ones_ = Tensor({DType::i32, {round_up(depth(), kTileWords), routines.lanes}});
  pack(std::vector<int16_t>(conv.weights.count() / conv.output_channels()), 1, ones_.values<int32_t>().data(), 0,
       routines.lanes);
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
