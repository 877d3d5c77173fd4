#include "vision/letterbox.hpp"

#include <algorithm>
#include <cmath>

namespace anyfer {
namespace {

int scaled_side(int side, double scale, SideRounding rounding) {
  double length = side * scale;
  if (rounding == SideRounding::half_to_even) length = std::nearbyint(length);
  if (rounding == SideRounding::half_up) length += 0.5;
  return std::max(1, static_cast<int>(length));
}

/// Clipping also turns -0 into 0.
float to_image_axis(float position, int offset, double scale, int side) {
  return static_cast<float>(std::max(0.0, std::min<double>((position - offset) / scale, side)));
}

}  // namespace

Box ImagePlacement::to_image(const Box& box) const {
  return {to_image_axis(box.x1, left, scale_x, image.width), to_image_axis(box.y1, top, scale_y, image.height),
          to_image_axis(box.x2, left, scale_x, image.width), to_image_axis(box.y2, top, scale_y, image.height)};
}

ImagePlacement place(Size image, Size input, const InputConvention& convention) {
  const double scale_x = static_cast<double>(input.width) / image.width;
  const double scale_y = static_cast<double>(input.height) / image.height;
  if (convention.fit == Fit::stretch) return {image, input, 0, 0, scale_x, scale_y};

  if (convention.fit == Fit::crop) {
    // As torchvision's Resize and CenterCrop round.
    const double scale = std::max(scale_x, scale_y);
    const auto side = [&](int length, int least) {
      return static_cast<int>(std::clamp<double>(length * scale + 1e-9, least, kMaxPixels));
    };
    const Size scaled{side(image.width, input.width), side(image.height, input.height)};
    const auto margin = [](int excess) { return -static_cast<int>(std::nearbyint(excess / 2.0)); };
    return {image, scaled, margin(scaled.width - input.width), margin(scaled.height - input.height), scale, scale};
  }

  if (convention.is_masked) {
    constexpr double kShorterSide = 800;
    const int shorter = std::min(image.width, image.height);
    const double scale = std::min({scale_x, scale_y, kShorterSide / shorter});
    const auto side = [&](int length) {
      return scaled_side(length, scale + 1e-12, length > shorter ? SideRounding::down : SideRounding::half_to_even);
    };
    return {image, {side(image.width), side(image.height)}, 0, 0, scale_x, scale_y};
  }

  const double borders = convention.fit == Fit::center ? 2 * convention.border : 0;
  const double scale = std::min((input.width - borders) / image.width, (input.height - borders) / image.height);
  const Size scaled{scaled_side(image.width, scale, convention.rounding),
                    scaled_side(image.height, scale, convention.rounding)};
  if (convention.fit == Fit::corner) return {image, scaled, 0, 0, scale, scale};
  return {image, scaled, (input.width - scaled.width) / 2, (input.height - scaled.height) / 2, scale, scale};
}

}  // namespace anyfer
