#pragma once

#include "backends/cuda/params/loops.hpp"
#include "core/activation.hpp"

namespace anyfer::cuda {

/// A position in a batch of images, or the size of a part of one.
struct Pixel {
  int image = 0, y = 0, x = 0;

  ANYFER_HOST_DEVICE Pixel operator+(Pixel other) const { return {image + other.image, y + other.y, x + other.x}; }
  ANYFER_HOST_DEVICE Pixel operator*(Pixel other) const { return {image * other.image, y * other.y, x * other.x}; }
  ANYFER_HOST_DEVICE bool is_inside(Pixel size) const {
    const auto below = [](unsigned at, unsigned length) { return at < length; };  // Negative numbers become huge.
    return below(image, size.image) && below(y, size.y) && below(x, size.x);
  }
};

/// Numbers the pixels of a box row by row.
struct Box {
  int images = 1;
  Divisor height, width;

  static constexpr Box of(Pixel size) { return {size.image, Divisor::of(size.y), Divisor::of(size.x)}; }

  ANYFER_HOST_DEVICE Pixel size() const { return {images, height.value, width.value}; }
  ANYFER_HOST_DEVICE int count() const { return images * height.value * width.value; }
  ANYFER_HOST_DEVICE int number(Pixel at) const { return (at.image * height.value + at.y) * width.value + at.x; }
  ANYFER_HOST_DEVICE Pixel pixel(int number) const {
    const int x = width.take(number), y = height.take(number);
    return {number, y, x};
  }
};

/// An operand of a convolution or a pool.
struct Image {
  void* data = nullptr;
  Pixel size;
  Pixel strides;
  int channel_stride = 1;
  DType dtype = DType::f32;
  uint32_t* overflow = nullptr;  ///< An output's flag: see Bindings.

  /// Wraps around for pixels far outside, so that the offsets of two parts of a position can be added.
  ANYFER_HOST_DEVICE uint32_t offset(Pixel at) const {
    return static_cast<uint32_t>(at.image) * strides.image + static_cast<uint32_t>(at.y) * strides.y +
           static_cast<uint32_t>(at.x) * strides.x;
  }
};

/// Which input pixels each output pixel reads. Taps are numbered row by row.
struct Sliding {
  Box window;
  Pixel stride{1, 1, 1}, dilation{1, 1, 1};
  Pixel start;  ///< The first tap of the first output: minus the padding.

  ANYFER_HOST_DEVICE Pixel first_tap(Pixel output) const { return output * stride + start; }
  ANYFER_HOST_DEVICE Pixel tap_offset(int tap) const { return window.pixel(tap) * dilation; }
};

/// What becomes of a convolution's sums.
struct Epilogue {
  Image output, residual;
  const float* bias = nullptr;
  Activation activation;
  Residual residual_kind = Residual::none;
  bool is_vectorised = false;  ///< Whether both images are f16 or bytes, in whole and aligned runs of eight.
};

}  // namespace anyfer::cuda
