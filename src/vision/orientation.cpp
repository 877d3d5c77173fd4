#include "vision/orientation.hpp"

#include <libexif/exif-data.h>

#include <algorithm>
#include <iterator>
#include <memory>

namespace anyfer {

int exif_orientation(std::span<const uint8_t> exif) {
  if (exif.empty()) return 1;
  std::vector<uint8_t> block;
  if (exif[0] != 'E') block = {'E', 'x', 'i', 'f', 0, 0};
  std::ranges::copy(exif, std::back_inserter(block));

  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new_from_data(block.data(), block.size()),
                                                            exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image turn_upright(const Image& stored, int orientation, const PixelLender& lend) {
  // The stored image is mirrored along its own axes, and then transposed.
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transpose = orientation >= 5;

  const auto [width, height] = stored.size();
  Image upright = transpose ? Image(height, width, lend) : Image(width, height, lend);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const uint8_t* from = stored.pixel(mirror_x ? width - 1 - x : x, mirror_y ? height - 1 - y : y);
      uint8_t* to = transpose ? upright.pixel(y, x) : upright.pixel(x, y);
      for (int channel = 0; channel < Image::kChannels; ++channel) to[channel] = from[channel];
    }
  }
  return upright;
}

}  // namespace anyfer
