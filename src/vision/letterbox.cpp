#include "vision/letterbox.hpp"

#include <algorithm>
#include <cmath>

#include "vision/resize.hpp"

namespace anyfer {
namespace {

int scaled_side(int side, double scale, bool truncates) {
  return std::max(1, static_cast<int>(truncates ? side * scale : std::nearbyint(side * scale)));
}

/// Clipping also turns -0 into 0.
float to_image_axis(float position, int offset, double scale, int side) {
  return static_cast<float>(std::max(0.0, std::min<double>((position - offset) / scale, side)));
}

float normalise(int byte, float mean, float deviation) { return (byte - mean) / deviation; }

template <class Element>
void fill_planes(const Image& scaled, const Placement& placement, const InputConvention& convention, Tensor& input) {
  const int64_t height = input.shape()[2], width = input.shape()[3];
  for (int channel = 0; channel < Image::kChannels; ++channel) {
    Element table[256];
    for (int byte = 0; byte < 256; ++byte) {
      table[byte] = static_cast<Element>(normalise(byte, convention.mean[channel], convention.deviation[channel]));
    }
    Element* plane = input.values<Element>().data() + channel * height * width;
    std::fill_n(plane, height * width, table[convention.pad_value]);
    for (int y = 0; y < scaled.height(); ++y) {
      const uint8_t* from = scaled.row(y) + (convention.is_bgr ? 2 - channel : channel);
      Element* to = plane + (placement.top + y) * width + placement.left;
      for (int x = 0; x < scaled.width(); ++x) to[x] = table[from[x * Image::kChannels]];
    }
  }
}

}  // namespace

Box Placement::to_image(const Box& box) const {
  return {to_image_axis(box.x1, left, scale_x, image.width), to_image_axis(box.y1, top, scale_y, image.height),
          to_image_axis(box.x2, left, scale_x, image.width), to_image_axis(box.y2, top, scale_y, image.height)};
}

Placement place(Size image, Size input, const InputConvention& convention) {
  const double scale_x = static_cast<double>(input.width) / image.width;
  const double scale_y = static_cast<double>(input.height) / image.height;
  if (convention.fit == Fit::stretch) return {image, input, 0, 0, scale_x, scale_y};

  const double scale = std::min(scale_x, scale_y);
  const Size scaled{scaled_side(image.width, scale, convention.truncates_sides),
                    scaled_side(image.height, scale, convention.truncates_sides)};
  if (convention.fit == Fit::corner) return {image, scaled, 0, 0, scale, scale};
  return {image, scaled, (input.width - scaled.width) / 2, (input.height - scaled.height) / 2, scale, scale};
}

Placement letterbox(const Image& image, const InputConvention& convention, Tensor& input) {
  const Size size{static_cast<int>(input.shape()[3]), static_cast<int>(input.shape()[2])};
  const Placement placement = place(image.size(), size, convention);
  const auto fill = input.dtype() == DType::f16 ? fill_planes<Half> : fill_planes<float>;
  fill(resize(image, placement.scaled), placement, convention, input);
  return placement;
}

}  // namespace anyfer
