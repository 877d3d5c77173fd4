#include "backends/cpu/bf16/staging.hpp"

namespace anyfer::cpu {
namespace {

/// A window that passes the end of a row goes on into the next row's padding, so the two share their zeros.
int64_t slots_in_row(const Window& x, int64_t input_width, int64_t output_width) {
  const int64_t read = (output_width - 1) * x.stride + x.extent();
  const int64_t pixels = std::max(std::min(read, x.pad_begin + input_width), read - x.pad_begin);
  return std::max(output_width, ceil_div(pixels, x.stride));
}

}  // namespace

Staging::Staging(const Conv& conv, const Step& step)
    : input_(step.inputs[0]),
      output_(step.output),
      y_(conv.y),
      x_(conv.x),
      is_planar_(input_.channels > 1 && input_.channel_stride != 1),
      pitch_(is_planar_                      ? kThinPitch
             : input_.channels % kChunk == 0 ? kChunk
                                             : input_.channels),
      planes_(ceil_div(input_.channels, pitch_)),
      phases_(std::min(y_.stride, y_.extent())),
      row_slots_(slots_in_row(x_, input_.width, output_.width)),
      row_pixels_(row_slots_ * x_.stride),
      image_rows_(output_.height + (y_.extent() - 1) / y_.stride),
      slots_(((output_.batch - 1) * image_rows_ + output_.height - 1) * row_slots_ + output_.width),
      reach_((image_rows_ - output_.height) * row_pixels_ + x_.extent() - 1 +
             (pitch_ == kChunk ? 0 : ceil_div(kChunk, pitch_))) {}

std::vector<Staging::Chunk> Staging::chunks() const {
  const int64_t joined_taps = planes_ == 1 && x_.dilation == 1 ? x_.size : 1, length = joined_taps * pitch_;
  std::vector<Chunk> chunks;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    for (int64_t row = 0; row < y_.size; ++row) {
      for (int64_t column = 0; column < x_.size; column += joined_taps) {
        for (int64_t done = 0; done < length; done += kChunk) {
          chunks.push_back(
              {row, column + done / pitch_, plane * pitch_ + done % pitch_, std::min<int64_t>(length - done, kChunk)});
        }
      }
    }
  }
  return chunks;
}

int64_t Staging::offset_of(const Chunk& chunk, int64_t band) const {
  const int64_t down = chunk.row * y_.dilation, plane = down % y_.stride * planes_ + chunk.channel / pitch_;
  const int64_t pixel = down / y_.stride * row_pixels_ + chunk.column * x_.dilation;
  return plane * plane_elements(band) + pixel * pitch_ + chunk.channel % pitch_;
}

void Staging::fill(const Bf16Routines& routines, const float* input, Span slots, int64_t band, Bf16* to) const {
  const int64_t plane_step = plane_elements(band), first = slots.begin * x_.stride;
  const int64_t end = first + pixels_for(slots.size());
  for (int64_t phase = 0; phase < phases_; ++phase, to += planes_ * plane_step) {
    for (int64_t pixel = first, count = 0; pixel < end; pixel += count) {
      const int64_t row = pixel / row_pixels_, column = pixel % row_pixels_;
      const Position at{row / image_rows_, row % image_rows_ * y_.stride + phase - y_.pad_begin, column - x_.pad_begin};
      const bool has_row = at.image < input_.batch && input_.contains({0, at.y, 0});
      count = std::min(end - pixel, row_pixels_ - column);
      if (has_row && at.x < input_.width) count = std::min(count, at.x < 0 ? -at.x : input_.width - at.x);
      Bf16* target = to + (pixel - first) * pitch_;
      const Matrix<const float> from{input + input_.offset(at), input_.x_stride, input_.channel_stride};
      if (!has_row || !input_.contains(at)) {
        for (int64_t plane = 0; plane < planes_; ++plane) std::fill_n(target + plane * plane_step, count * pitch_, 0);
      } else if (is_planar_) {
        routines.round_planes(from, count, input_.channels, target);
      } else {
        routines.round_pixels(from, count, input_.channels, {target, pitch_, planes_ > 1 ? plane_step : kChunk});
      }
    }
  }
}

Region Staging::upcoming(const float* input, Span slots) const {
  if (y_.extent() < y_.stride) return {};
  const int64_t row = slots.begin / row_slots_, area = y_.stride * x_.stride;
  const int64_t y = y_.input_index(row % image_rows_, 0) + y_.extent() - y_.stride;
  return input_.region(input, {row / image_rows_, y, slots.begin % row_slots_ * area}, slots.size() * area);
}

}  // namespace anyfer::cpu
