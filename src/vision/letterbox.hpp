#pragma once

#include <array>

#include "core/detection.hpp"
#include "media/image.hpp"

namespace anyfer {

/// How an image is fitted to an input of other proportions.
enum class Fit : uint8_t {
  center,  ///< Padded on both sides, with an odd pixel at the bottom or right.
  corner,  ///< Padded at the bottom or right.
  stretch,
  crop,  ///< Scaled to cover the input, and cut on both sides.
};

/// How the sides of a scaled image become whole.
enum class SideRounding : uint8_t { half_to_even, half_up, down };

/// How a model expects an image to be turned into numbers.
struct InputConvention {
  Fit fit = Fit::center;
  SideRounding rounding = SideRounding::half_to_even;
  int border = 0;  ///< With Fit::center: the least padding on each side.
  /// The image is resized bicubically, which the host does, and not bilinearly. Fit::crop has a filter of its own.
  bool is_cubic = false;
  /// With Fit::corner: the model is told where the padding is, which is zero once normalised. It gives boxes as if the
  /// image filled the input. As in DETR's package, the image's shorter side becomes 800 if the input has room.
  bool is_masked = false;
  uint8_t pad_value = 114;
  bool is_bgr = false;
  /// A byte becomes (byte - mean) / deviation. Both are in the order of the input's channels.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {255, 255, 255};
};

/// Where an image lies in a model's input.
struct ImagePlacement {
  Size image;
  Size scaled;
  int left = 0, top = 0;
  /// Input pixels per image pixel before the sides were rounded, which is what the models' own tools divide by.
  double scale_x = 1, scale_y = 1;

  /// From the input's pixels to the image's, clipped to the image.
  Box to_image(const Box& box) const;
};

ImagePlacement place(Size image, Size input, const InputConvention& convention);

}  // namespace anyfer
