#include "backends/cpu/kernels/window_finder.hpp"

namespace anyfer::cpu {

WindowFinder::WindowFinder(const Conv& conv, const Step& step)
    : input_(step.inputs[0]),
      output_(step.output),
      y_(conv.y),
      x_(conv.x),
      inner_y_(inner_outputs(y_, input_.height)),
      inner_x_(inner_outputs(x_, input_.width)),
      channels_(conv.input_channels() / conv.groups),
      zeros_(channels_) {
  for (int64_t row = 0; row < y_.size; ++row) {
    for (int64_t column = 0; column < x_.size; ++column) taps_.push_back({0, row * y_.dilation, column * x_.dilation});
  }
  if (!conv.has_thin_input()) return;
  for (const Position& tap : taps_) {
    for (int64_t c = 0; c < channels_; ++c) offsets_.push_back(input_.offset(tap) + c * input_.channel_stride);
  }
}

Product WindowFinder::find(const float* input, int64_t group, const Position& at, int64_t most, float* scratch) const {
  input += group * channels_ * input_.channel_stride;
  const auto table = reinterpret_cast<const float**>(scratch);
  if (offsets_.empty()) return point_at_taps(input, at, most, table);
  if (is_inner(at)) return point_at_corners(input, at, most, table);
  return copy(input, at, most, table, scratch + table_floats());
}

Region WindowFinder::upcoming(const float* input, int64_t pixel, int64_t count) const {
  if (y_.size < y_.stride || x_.size < x_.stride) return {};
  const Position at = output_.position(pixel);
  const int64_t row = y_.input_index(at.y, 0) + (y_.size > 1 ? y_.extent() : 0), area = y_.stride * x_.stride;
  return input_.region(input, {at.image, row, at.x * area}, count * area);
}

void WindowFinder::point_along_row(const float* input, const Position& first, int64_t count,
                                   const float** table) const {
  const int64_t step = x_.stride * input_.x_stride;
  const float* pixel = input + input_.offset(first);
  for (int64_t i = 0; i < count; ++i, pixel += step) table[i] = pixel;
}

Product WindowFinder::point_at_taps(const float* input, Position at, int64_t count, const float** table) const {
  for (int64_t done = 0, run = 0; done < count; done += run, output_.advance(at, run)) {
    run = is_inner(at) ? std::min(inner_x_.end - at.x, count - done) : 1;
    const float** entries = table + done;
    for (const Position& tap : taps_) {
      const Position from = tap_of(at, tap);
      *entries = zeros_.data();
      if (input_.contains(from)) point_along_row(input, from, run, entries);
      entries += count;
    }
  }
  return {.rows = table, .row_count = count, .segments = std::ssize(taps_), .depth = channels_};
}

Product WindowFinder::point_at_corners(const float* input, const Position& at, int64_t most,
                                       const float** table) const {
  const int64_t count = std::min(inner_x_.end - at.x, most);
  point_along_row(input, tap_of(at, {}), count, table);
  return {.rows = table, .row_count = count, .depth = std::ssize(offsets_), .offsets = offsets_.data()};
}

Product WindowFinder::copy(const float* input, Position at, int64_t most, const float** table, float* to) const {
  int64_t count = 0;
  for (; count < most && !is_inner(at); output_.advance(at, 1)) {
    table[count++] = to;
    for (const Position& tap : taps_) {
      const Position from = tap_of(at, tap);
      const bool is_inside = input_.contains(from);
      const int64_t offset = input_.offset(from);
      for (int64_t c = 0; c < channels_; ++c) *to++ = is_inside ? input[offset + c * input_.channel_stride] : 0;
    }
  }
  return {.rows = table, .row_count = count, .depth = std::ssize(offsets_)};
}

}  // namespace anyfer::cpu
