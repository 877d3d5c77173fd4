#pragma once

#include "media/image.hpp"

namespace anyfer {

/// An RGB image on the host, resized as by OpenCV's INTER_CUBIC, to within one grey level.
Image resize_bicubically(const Image& image, Size size);

}  // namespace anyfer
