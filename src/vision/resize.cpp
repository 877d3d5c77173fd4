#include "vision/resize.hpp"

#include "vision/bilinear.hpp"

namespace anyfer {
namespace {

void resize_row(const uint8_t* upper, const uint8_t* lower, Taps rows, const std::vector<Taps>& columns, uint8_t* to) {
  for (const Taps column : columns) {
    for (int channel = 0; channel < Image::kChannels; ++channel) {
      const int left = column.first * Image::kChannels + channel, right = column.second * Image::kChannels + channel;
      *to++ = blend_rows(blend_columns(upper[left], upper[right], column),
                         blend_columns(lower[left], lower[right], column), rows);
    }
  }
}

}  // namespace

Image resize(const Image& source, Size size) {
  if (size == source.size()) return source;
  Image target(size.width, size.height);
  std::vector<Taps> columns(size.width);
  for (int x = 0; x < size.width; ++x) columns[x] = column_taps(x, source.width(), size.width);
  for (int y = 0; y < size.height; ++y) {
    const Taps rows = row_taps(y, source.height(), size.height);
    resize_row(source.row(rows.first), source.row(rows.second), rows, columns, target.row(y));
  }
  return target;
}

}  // namespace anyfer
