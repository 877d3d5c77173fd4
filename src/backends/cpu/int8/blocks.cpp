#include "backends/cpu/int8/blocks.hpp"

#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

/// A block's input stays in the second-level cache while each panel of weights passes over it.
constexpr int64_t kBlockBytes = 192 << 10, kBlockPixels = 1536;

int64_t inputs_of(const Window& window, int64_t outputs) { return (outputs - 1) * window.stride + window.extent(); }

/// Whether any of the first outputs reads that input. A stride or a dilation may leave most out.
bool is_read(const Window& window, int64_t outputs, int64_t input) {
  for (int64_t tap = 0; tap < window.size && input >= 0; ++tap, input -= window.dilation) {
    if (input % window.stride == 0 && input / window.stride < outputs) return true;
  }
  return false;
}

int32_t narrowed(int64_t offset) {
  if (offset > INT32_MAX) fail("its rows are too large for an integer convolution");
  return static_cast<int32_t>(offset);
}

}  // namespace

PixelBlocks::PixelBlocks(const Step& step, const IntegerRoutines& routines, int element_bytes, int64_t fewest)
    : input(step.inputs[0]),
      output(step.output),
      residual(step.inputs.size() > 1 ? step.inputs[1] : step.output),
      y_(step.as<Conv>()->y),
      x_(step.as<Conv>()->x),
      flip_(routines.input_flip(step.inputs[0].dtype, element_bytes)),
      element_bytes_(element_bytes),
      pixel_bytes_(input.channels * element_bytes) {
  const Conv& conv = *step.as<Conv>();
  const auto is_even = [](const ImageLayout& image) { return image.even_pixels() == image.pixels(); };
  if (conv.is_pixelwise() && is_even(input) && is_even(output) && is_even(residual)) {
    for (ImageLayout* image : {&input, &output, &residual}) {
      image->width = image->pixels();
      image->batch = image->height = 1;
    }
    is_in_place_ = element_bytes == 1 && flip_ == 0 && !conv.has_thin_input() && conv.groups == 1 &&
                   input.channels % kWordBytes == 0;
  }
  cut(fewest);
  padding_.resize(conv.is_pixelwise() ? 0 : pixel_bytes_);
  for (size_t i = 0; i < padding_.size(); i += element_bytes) padding_[i] = conv.integer->input.zero_point ^ flip_;

  const int64_t columns = std::min(across_.longest(), output.width), pixels = down_.longest() * columns;
  if (is_in_place_) pixel_bytes_ = input.x_stride;
  row_bytes_ = inputs_of(x_, columns) * pixel_bytes_;
  narrowed(scratch_bytes());
  for (std::vector<int32_t>* table : {&window_offsets, &output_offsets, &residual_offsets}) table->reserve(pixels);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const Position at{0, pixel / columns, pixel % columns};
    window_offsets.push_back(narrowed(at.y * y_.stride * row_bytes_ + at.x * x_.stride * pixel_bytes_));
    output_offsets.push_back(narrowed(output.offset(at)));
    residual_offsets.push_back(narrowed(residual.offset(at)));
  }
}

void PixelBlocks::cut(int64_t fewest) {
  const int64_t fitting = std::min(kBlockPixels, kBlockBytes / (pixel_bytes_ * y_.stride * x_.stride));
  const int64_t most = std::max<int64_t>(std::min(fitting, ceil_div(output.pixels(), fewest)), kIntegerStrip);
  const bool cuts_rows = output.width > (output.height == 1 ? most : std::max(most, fitting));
  across_ = Partition(output.width, cuts_rows ? ceil_div(output.width, most) : 1, kIntegerStrip);
  down_ = Partition(output.height, ceil_div(output.height, std::max<int64_t>(most / output.width, 1)));
}

PixelBlocks::Block PixelBlocks::operator[](int64_t index) const {
  const Span rows = down_[index / across_.size() % down_.size()], columns = across_[index % across_.size()];
  return {{index / across_.size() / down_.size(), rows.begin, columns.begin}, rows.size(), columns.size()};
}

int64_t PixelBlocks::scratch_bytes() const {
  return is_in_place_ ? 0 : inputs_of(y_, down_.longest()) * row_bytes_ + kMaxLanes * kWordBytes;
}

int32_t PixelBlocks::tap_offset(int64_t row, int64_t column) const {
  return static_cast<int32_t>(row * y_.dilation * row_bytes_ + column * x_.dilation * pixel_bytes_);
}

const uint8_t* PixelBlocks::stage(const Block& block, const std::byte* image, uint8_t* scratch,
                                  const IntegerRoutines& routines) const {
  const auto* bytes = reinterpret_cast<const uint8_t*>(image);
  if (is_in_place_) return bytes + input.offset(block.corner);
  const auto pad = [&](uint8_t* to, int64_t pixels) {
    for (; pixels > 0; --pixels) to = std::ranges::copy(padding_, to).out;
  };
  const int64_t left = x_.input_index(block.corner.x, 0), width = inputs_of(x_, block.columns);
  const int64_t first = std::clamp<int64_t>(-left, 0, width), end = std::clamp(input.width - left, first, width);
  for (int64_t row = 0; row < inputs_of(y_, block.rows); ++row) {
    const int64_t y = y_.input_index(block.corner.y, 0) + row;
    uint8_t* to = scratch + row * row_bytes_;
    if (!is_read(y_, block.rows, row)) continue;
    if (y < 0 || y >= input.height || first == end) {
      pad(to, width);
      continue;
    }
    pad(to, first);
    routines.stage({bytes + input.offset({block.corner.image, y, left + first}), input.x_stride, input.channel_stride},
                   end - first, input.channels, flip_, element_bytes_ == 2, to + first * pixel_bytes_);
    pad(to + end * pixel_bytes_, width - end);
  }
  return scratch;
}

}  // namespace anyfer::cpu
