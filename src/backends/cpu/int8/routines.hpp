#pragma once

// The inner loops of the kernels on bytes, once for each instruction set. Strides and offsets count bytes, except
// those of an output or a residual, which count its elements.

#include <vector>

#include "backends/cpu/simd/routines.hpp"
#include "graph/primitives/windows.hpp"

namespace anyfer::cpu {

/// A word is the 32 bits that one lane multiplies at once: four bytes, or two 16-bit numbers.
constexpr int kWordBytes = 4;
/// Pixels are summed in strips of this many, and then finished. It is a multiple of every tile's rows.
constexpr int kIntegerStrip = 24;
/// AMX multiplies this many words at once, and so reads a panel's weights on to a multiple of it.
constexpr int kTileWords = 16;

/// In size. Quantisers reduce the range to this for processors without VNNI.
constexpr int kLargestSmallWeight = 64;

/// sums[r][c] = start[c] + the sum over s and k of the dot product of two words: word k from
/// input + rows[r] + segments[s] on, and weights[s][k][c].
///
/// A depthwise product has 16-bit numbers for both input and weights[s][c], and multiplies them channel by channel. Its
/// segments are its taps. Their number is even, as is that of its vectors.
///
/// A product by columns is a 3x3 depthwise one on bytes, with an even number of vectors too. Its segments are its nine
/// taps, and weights[x][c] is a word of a column's three.
struct IntegerProduct {
  const uint8_t* input;
  const int32_t* rows;  ///< A whole strip of them, in which the last is repeated.
  int64_t row_count;    ///< At most kIntegerStrip.
  const int32_t* segments;
  int64_t segment_count, words;
  const int32_t* weights;  ///< Aligned, as is `start`.
  const int32_t* start;
  int width;                ///< Whole vectors.
  const int32_t* upcoming;  ///< To prefetch: a cache line for each word and tile. It need not exist.
};

/// The xor that makes bytes of this type unsigned, and keeps their order.
inline uint8_t flip_of(DType dtype) { return dtype == DType::i8 ? 0x80 : 0; }

/// Quantisation in the form that the routines use: the steps are x * inverse, clamped from `low` to `high`.
struct Rounding {
  float scale = 0;  ///< 0 if there is no rounding.
  float inverse = 1, low = 0, high = 0;
  int zero_point = 0;
  uint8_t flip = 0;
};

inline Rounding rounding_of(const std::optional<Quantisation>& to) {
  if (!to) return {};
  return {to->scale,
          1 / to->scale,
          static_cast<float>(to->lowest() - to->zero_point),
          static_cast<float>(to->highest() - to->zero_point),
          to->zero_point,
          flip_of(to->dtype)};
}

/// What turns an integer convolution's sums into its output. See IntegerConv.
struct IntegerEpilogue {
  Activation activation;
  Residual residual;
  Rounding residual_bytes, sums, gate, gated, activated, output;
  bool is_direct;  ///< Whether the activation is all that lies between the sums and an output of bytes.

  /// A strip's scales and biases count in this. If a rounding comes first, it is a step of that.
  float unit() const {
    if (sums.scale != 0) return sums.scale;
    return is_direct && activation.kind == Activation::Kind::none ? output.scale : 1;
  }
};

/// The sums of a strip of pixels and a panel of channels, and where they go.
struct IntegerStrip {
  const int32_t*
      sums;  ///< [pixel][panel.width]. Here and in the offsets, the last pixel is repeated up to a multiple of 4.
  int64_t pixels;
  Panel panel;
  const float *scales, *biases;  ///< Of the panel, in whole aligned vectors.
  std::byte* output;             ///< Channel 0.
  const std::byte* residual;
  const int32_t *output_offsets, *residual_offsets;  ///< For each pixel.
};

struct IntegerRoutines {
  const char* name;
  int lanes, panel_width;
  /// With 4, a product takes unsigned bytes and signed weights. With 2, both are 16-bit, so that no sum saturates.
  int word_elements;
  bool has_signed_input = false;  ///< Whether the input's bytes are signed instead, as for Arm's sdot.
  /// Whether `multiply` adds two products in 16 bits, which is exact only for weights up to kLargestSmallWeight.
  bool needs_small_weights = false;

  /// Each gives sums[row][width], aligned, for the rows up to a multiple of 4, and perhaps for all of the strip.
  void (*multiply)(const IntegerProduct&, int32_t* sums);
  void (*multiply_depthwise)(const IntegerProduct&, int32_t* sums);
  void (*multiply_columns)(const IntegerProduct&, int32_t* sums);  ///< Null unless words hold four elements.
  /// sums[row][c] -= row_sums[row] * zero_points[c]
  void (*subtract_zero_points)(int32_t* sums, int64_t rows, int width, const int32_t* row_sums,
                               const int32_t* zero_points);
  void (*finish)(const IntegerStrip&, const IntegerEpilogue&);

  void (*quantise)(const float* from, int64_t count, const Rounding&, uint8_t* to);
  void (*look_up)(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to);

  /// Copies [pixel][channel] to dense pixels of bytes, or of 16-bit numbers if `widens`. Each byte is xored with
  /// `flip`.
  void (*stage)(Matrix<const uint8_t> from, int64_t pixels, int64_t channels, uint8_t flip, bool widens, uint8_t* to);
  /// For each channel, the byte of `window` [row][column] that is largest once xored with `flip`.
  void (*largest)(Matrix<const uint8_t> window, int64_t rows, int64_t columns, int64_t channels, uint8_t flip,
                  uint8_t* to);

  /// For AMX, whose `multiply` needs them: a thread calls these around its products.
  void (*begin)() = nullptr;
  void (*end)() = nullptr;

  /// The xor that turns an input's bytes into the elements that a product reads, which have 1 or 2 bytes.
  uint8_t input_flip(DType dtype, int element_bytes) const {
    return flip_of(dtype) ^ (has_signed_input && element_bytes == 1 ? 0x80 : 0);
  }
};

/// Those that this processor can run, with the fastest first. Never empty.
std::vector<const IntegerRoutines*> supported_integer_routines();

}  // namespace anyfer::cpu
