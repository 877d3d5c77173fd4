#pragma once

#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

/// The step that closes a region, as its last convolution does it in place of storing halves.
struct Ending {
  enum class Kind : uint8_t {
    none,
    bytes,           ///< A Quantise.
    planes,          ///< A copy to f32, with any strides.
    sigmoid_planes,  ///< The same after a sigmoid, as a detector's scores.
    expectation      ///< For each 16 channels, the mean of the bins 0 to 15 under their softmax, as a box's side. f32.
  };
  static constexpr int kBins = 16;

  Kind kind = Kind::none;
  int channels = 0;  ///< That it reads. The convolution may have spare ones after them.
  ByteLine line;

  ANYFER_HOST_DEVICE bool exists() const { return kind != Kind::none; }
  /// Whether it takes the place of the whole epilogue, and writes f32.
  ANYFER_HOST_DEVICE bool decodes() const { return kind >= Kind::planes; }
};

}  // namespace anyfer::cuda
