#pragma once

// Primitives that slide a window over an image of shape [batch, channels, height, width].

#include "core/activation.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

/// How a window moves along one axis. Tap k of output o reads input o * stride + k * dilation - pad_begin.
struct Window {
  int64_t size = 1, stride = 1, dilation = 1, pad_begin = 0, pad_end = 0;

  int64_t extent() const { return (size - 1) * dilation + 1; }
  int64_t input_index(int64_t output, int64_t tap) const { return output * stride + tap * dilation - pad_begin; }
  /// Fails on parameters out of range, and where the window does not fit once.
  int64_t output_length(int64_t input_length) const;
  bool operator==(const Window&) const = default;
};

/// Convolution with constant weights, and what is fused after it. Inputs: the image, then the residual if there is one.
/// A product with a constant matrix is a convolution too, over rows as pixels.
struct Conv {
  static constexpr std::string_view name = "conv";
  Tensor weights;  ///< f32 [output channels, input channels / groups, y.size, x.size]
  Tensor bias;     ///< f32 [output channels]
  Window y, x;
  int64_t groups = 1;
  Activation activation;
  Residual residual = Residual::none;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;

  int64_t output_channels() const { return weights.shape()[0]; }
  int64_t input_channels() const { return weights.shape()[1] * groups; }
  bool is_depthwise() const { return groups > 1 && groups == input_channels() && groups == output_channels(); }
  /// Whether each output pixel reads just the input pixel at the same place.
  bool is_pixelwise() const { return y == Window{} && x == Window{}; }
  /// A first layer's few channels fill no vector, so its kernels take any layout and float type, which saves a copy.
  bool has_thin_input() const { return input_channels() <= 4; }
};

/// The maximum or the mean of the part of each window that lies inside the image; of no part, -infinity or 0.
struct Pool {
  static constexpr std::string_view name = "pool";
  enum class Kind : uint8_t { max, mean };
  Kind kind = Kind::max;
  Window y, x;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
