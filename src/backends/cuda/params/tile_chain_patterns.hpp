#pragma once

// The chains that params/tile_chain.hpp is compiled for. There are so few products to an item that a kernel which read
// its layers' widths at run time was no faster than separate ones. The sizes of images and tiles, the strides, and
// which earlier results a layer reads are left to run time.

#include "backends/cuda/params/conv_tiling.hpp"
#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

constexpr int kChainMaxStages = 6, kChainMaxLoads = 4;
constexpr int kChainMaxSteps = 9;  ///< The taps of a window, or the slices that a 1x1 layer reads from patches.
constexpr int kChainAnySlices = 0;

/// What the kernel knows of a layer when it is compiled. Channels are filled up to slices of 16.
struct ChainShape {
  enum class Kind : int {
    first,      ///< A window on up to four channels. Its taps are its rows, and a slice is four pixels.
    window,     ///< On one patch.
    grouped,    ///< The same, where each slice of the result reads only its own.
    pixelwise,  ///< 1x1. Each slice may be of another patch.
    handed,     ///< The same, with the whole result of the layer before as its last slices, straight from registers.
    max_pool
  };
  Kind kind = Kind::window;
  int taps = 0, slices = 0, channels = 0;
  Activation::Kind activation = Activation::Kind::none;
  bool may_add = false;  ///< A residual, after the activation.

  /// A warp sums the channels in parts of so many.
  ANYFER_HOST_DEVICE constexpr int columns() const {
    int columns = kind == Kind::grouped ? kStepChannels : 80;
    while (channels % columns != 0) columns -= kStepChannels;
    return columns;
  }

  /// For integers, whose clamp is their saturation.
  ANYFER_HOST_DEVICE constexpr QuickForm::Kind form() const {
    using enum QuickForm::Kind;
    if (activation == Activation::Kind::silu) return may_add ? silu_residual : silu;
    return may_add ? linear_residual : linear;
  }

  constexpr ChainShape adding() const { return {kind, taps, slices, channels, activation, true}; }
};

struct ChainPattern {
  int inputs = 0;  ///< At most.
  ChainShape shapes[kChainMaxStages + 1];
  bool is_bytes = false, may_end_in_bytes = false;

  /// The same layers as integer ones. A step then takes two of the slices or taps.
  constexpr ChainPattern of_bytes() const {
    ChainPattern pattern = *this;
    pattern.is_bytes = true;
    return pattern;
  }

  /// For a network's first blocks, which quantisation often leaves in float. It costs a few registers.
  constexpr ChainPattern rounding() const {
    ChainPattern pattern = *this;
    pattern.may_end_in_bytes = true;
    return pattern;
  }

  ANYFER_HOST_DEVICE constexpr int element_bytes() const { return is_bytes ? 1 : 2; }
  ANYFER_HOST_DEVICE constexpr bool has(int stage) const { return shapes[stage].channels > 0; }
  ANYFER_HOST_DEVICE constexpr bool hands_on(int stage) const {
    return shapes[stage + 1].kind == ChainShape::Kind::handed;
  }
};

namespace chain_patterns {

using enum Activation::Kind;
using Kind = ChainShape::Kind;

// Each takes the channels that it reads from patches, and then those of its result.
constexpr ChainShape first(int side, int channels, Activation::Kind activation = silu) {
  return {Kind::first, side, (side + 3) / 4, channels, activation};
}
constexpr ChainShape conv3(int inputs, int channels) {
  return {Kind::window, 9, inputs / kStepChannels, channels, silu};
}
constexpr ChainShape conv1(int inputs, int channels, Activation::Kind activation = silu) {
  return {Kind::pixelwise, 1, inputs / kStepChannels, channels, activation};
}
constexpr ChainShape then1(int inputs, int channels, Activation::Kind activation = silu) {
  return {Kind::handed, 1, inputs / kStepChannels, channels, activation};
}
constexpr ChainShape depthwise(int channels) { return {Kind::grouped, 9, 1, channels, clamp}; }
constexpr ChainShape pool3(int channels) { return {Kind::max_pool, 9, 1, channels}; }

constexpr ChainPattern stem(int width) { return {1, {first(3, width), conv3(width, 2 * width), then1(0, 2 * width)}}; }
constexpr ChainPattern pooled_stem(int width) { return {1, {first(7, width, clamp), pool3(width)}}; }
constexpr ChainPattern separable_stem(int width, Activation::Kind activation) {
  return {1, {first(3, width, activation), depthwise(width), then1(0, 16, none).adding()}};
}
constexpr ChainPattern bottleneck(int width) { return {1, {conv3(width, width), conv3(width, width).adding()}}; }
/// A bottleneck, and the 1x1 layer that mixes its result with `others` channels.
constexpr ChainPattern mixed_bottleneck(int width, int between, int others, int outputs) {
  return {2, {conv3(width, between), conv3(between, width).adding(), then1(others, outputs)}};
}
/// Two bottlenecks, and two such layers.
constexpr ChainPattern nested_bottlenecks(int width) {
  const ChainShape layer = conv3(width, width);
  return {3, {layer, layer.adding(), layer, layer.adding(), then1(width, 2 * width), then1(4 * width, 4 * width)}};
}
constexpr ChainPattern inverted_residual(int inputs, int width) {
  return {1, {conv1(inputs, width, clamp), depthwise(width), then1(0, 32, none).adding()}};
}
constexpr ChainPattern narrow_head(int width) {
  return {1, {conv3(kChainAnySlices, width), conv3(width, width), then1(0, width, none)}};
}
constexpr ChainPattern mixed_conv(int width, Activation::Kind activation) {
  return {1, {conv3(kChainAnySlices, width), then1(0, width, activation)}};
}

}  // namespace chain_patterns

// X(name, pattern, registers on wgmma, a warp's rows on mma.sync, and its registers there)
#define ANYFER_TILE_CHAINS(X)                                                      \
  X(stem_16, stem(16).rounding(), 96, 32, 96)                                      \
  X(stem_32, stem(32).rounding(), 128, 32, 168)                                    \
  X(pooled_stem_64, pooled_stem(64), 96, 32, 128)                                  \
  X(separable_stem_16, separable_stem(16, hard_swish), 96, 32, 96)                 \
  X(separable_stem_32, separable_stem(32, clamp), 96, 32, 96)                      \
  X(bottleneck_32, bottleneck(32), 96, 32, 96)                                     \
  X(mixed_16_32, mixed_bottleneck(16, 16, 32, 32).rounding(), 80, 32, 96)          \
  X(mixed_16_64, mixed_bottleneck(16, 16, 32, 64).rounding(), 80, 32, 128)         \
  X(mixed_32_64, mixed_bottleneck(32, 32, 64, 64).rounding(), 96, 32, 128)         \
  X(mixed_32_64_deep, mixed_bottleneck(32, 32, 96, 64), 96, 32, 128)               \
  X(mixed_32_128, mixed_bottleneck(32, 16, 64, 128), 96, 32, 128)                  \
  X(nested_16, nested_bottlenecks(16), 96, 32, 128)                                \
  X(nested_32, nested_bottlenecks(32), 128, 32, 168)                               \
  X(inverted_64, inverted_residual(16, 64), 96, 32, 128)                           \
  X(inverted_80, inverted_residual(32, 80), 128, 32, 168)                          \
  X(inverted_96, inverted_residual(16, 96), 128, 32, 128)                          \
  X(inverted_144, inverted_residual(32, 144), 168, 32, 168)                        \
  X(narrow_head_16, narrow_head(16), 80, 32, 96)                                   \
  X(mixed_conv_64, mixed_conv(64, silu), 96, 16, 128)                              \
  X(linear_conv_64, mixed_conv(64, none), 96, 16, 128)                             \
  X(stem_16_i8, stem(16).of_bytes(), 96, 32, 96)                                   \
  X(pooled_stem_64_i8, pooled_stem(64).of_bytes(), 96, 32, 128)                    \
  X(bottleneck_32_i8, bottleneck(32).of_bytes(), 96, 32, 96)                       \
  X(bottleneck_64_i8, bottleneck(64).of_bytes(), 128, 16, 128)                     \
  X(mixed_16_32_i8, mixed_bottleneck(16, 16, 32, 32).of_bytes(), 80, 32, 96)       \
  X(mixed_32_64_i8, mixed_bottleneck(32, 32, 64, 64).of_bytes(), 96, 32, 128)      \
  X(mixed_32_64_deep_i8, mixed_bottleneck(32, 32, 96, 64).of_bytes(), 96, 32, 128) \
  X(mixed_64_128_i8, mixed_bottleneck(64, 64, 128, 128).of_bytes(), 128, 16, 128)  \
  X(inverted_96_i8, inverted_residual(16, 96).of_bytes(), 128, 32, 128)

}  // namespace anyfer::cuda
