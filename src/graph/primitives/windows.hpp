#pragma once

// Primitives that slide a window over an image of shape [batch, channels, height, width].

#include <algorithm>
#include <optional>

#include "core/activation.hpp"
#include "graph/primitives/quantisation.hpp"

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

/// What makes a convolution an integer one. Its image is bytes, its sums are exact, and all after them is in floats.
struct IntegerConv {
  /// No sum of so many products passes 32 bits.
  static constexpr int64_t kMaxDepth = 1 << 15;

  Quantisation input;
  /// f32 [output channels], not negative. A filter's weights are whole multiples of its scale, which with zero span at
  /// most 255.
  Tensor weight_scales;
  std::optional<Quantisation> residual;  ///< If that is bytes.
  /// Where the model rounds on the way: the sums with their bias; within SiLU, the sigmoid and what it multiplies; and
  /// the activation's result.
  std::optional<Quantisation> sums, gate, gated, activated;
  std::optional<Quantisation> output;  ///< Without it, the output is floats.
};

/// About one filter of an integer convolution, in units of its scale.
struct FilterSummary {
  int32_t lowest, highest, sum;

  /// The number nearest to zero that, added to each weight, makes it a signed byte.
  int shift() const { return std::max(INT8_MIN - lowest, std::min(INT8_MAX - highest, 0)); }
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
  std::optional<IntegerConv> integer;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;

  /// Of an integer convolution: its activation, with the roundings in it and after it.
  float activated(float x) const;
  /// Of an integer convolution: the weights of one output channel, in units of its scale.
  std::vector<int16_t> integer_filter(int64_t channel) const;
  /// Of an integer convolution, for each output channel. Only a model's first plan reads the weights for this.
  std::vector<FilterSummary> filter_summaries() const;
  /// Whether any of those has a shift.
  bool has_shifted_filters() const;

  int64_t output_channels() const { return weights.shape()[0]; }
  int64_t input_channels() const { return weights.shape()[1] * groups; }
  bool is_depthwise() const { return groups > 1 && groups == input_channels() && groups == output_channels(); }
  /// Whether each output pixel reads just the input pixel at the same place.
  bool is_pixelwise() const { return y == Window{} && x == Window{}; }
  /// A first layer's few channels fill no vector, so its kernels take any layout and float type, which saves a copy.
  bool has_thin_input() const { return input_channels() <= 4; }
};

/// The maximum or the mean of the part of each window that lies inside the image; of no part, -infinity or 0.
/// A maximum may be of bytes, if every window has such a part.
struct Pool {
  static constexpr std::string_view name = "pool";
  enum class Kind : uint8_t { max, mean };
  Kind kind = Kind::max;
  Window y, x;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
