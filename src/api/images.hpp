#pragma once

#include <anyfer/anyfer.h>

#include "vision/image.hpp"

namespace anyfer::api {

/// Refuses an image that has no pixels, too many, or rows that overlap.
void check_image(const anyfer_image& image);
/// Of an image that has been checked.
Image copy_of(const anyfer_image& image, const PixelLender& lend = {});
/// It points into its argument.
anyfer_image view_of(const Image& image);

}  // namespace anyfer::api
