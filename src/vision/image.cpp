#include "vision/image.hpp"

#include "core/error.hpp"

namespace anyfer {

Image::Image(int64_t width, int64_t height) : size_{static_cast<int>(width), static_cast<int>(height)} {
  if (width < 1 || height < 1) fail("an image of {}x{} has no pixels", width, height);
  if (width > kMaxPixels / height) fail("an image of {}x{} exceeds the limit of {} pixels", width, height, kMaxPixels);
  bytes_.resize(width * height * kChannels);
}

}  // namespace anyfer
