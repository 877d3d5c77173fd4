#pragma once

#include "vision/image.hpp"

namespace anyfer {

/// Bilinear without antialiasing, and bit-exact with OpenCV's INTER_LINEAR.
Image resize(const Image& source, Size size);

}  // namespace anyfer
