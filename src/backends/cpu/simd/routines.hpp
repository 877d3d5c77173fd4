#pragma once

// The inner loops, which are all that is compiled once for each instruction set. They know nothing of steps or threads.
// Strides count elements. No routine touches memory beyond the elements that it is given.

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/activation.hpp"

namespace anyfer::cpu {

/// Rows of a product that are summed at once. With a panel's vectors, they fill the registers.
constexpr int kTileRows = 6;
/// The most floats in a vector, and in a row of a panel.
constexpr int kMaxLanes = 16, kMaxPanelWidth = 64;

constexpr int kCacheLineFloats = 16;

template <class T>
struct Matrix {
  T* data;
  int64_t row_stride, column_stride;

  T* at(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  Matrix starting_at(int64_t row, int64_t column) const { return {at(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix<const T> read_only() const { return {data, row_stride, column_stride}; }
};

/// sums[r][c] = the sum over s and k of rows[s][r][start + k] * panel[s][k][c]. A row comes in segments, so that it can
/// be a window of an image.
struct Product {
  const float* const* rows;  ///< [segments][row_count]
  int64_t row_count;
  int64_t segments = 1, start = 0, depth = 0;
  const int64_t* offsets = nullptr;  ///< If given, element k of a row is at offsets[k].
  const float* panel = nullptr;      ///< [segments][depth][width], aligned.
  int width = 0;                     ///< Whole vectors, up to Routines::panel_width.
  bool accumulates = false;          ///< Whether it adds to the sums that are there.
};

/// Memory that need not exist.
struct Region {
  const float* start = nullptr;
  int64_t floats = 0;
};

/// What products prefetch as they go, the weights first. They remove what they have covered.
struct Upcoming {
  Region weights, input;
};

/// What turns a convolution's sums into its output.
struct Epilogue {
  const float* bias;  ///< By channel, and readable for a vector past the last.
  Activation activation;
  Residual residual;
  bool is_coarse;  ///< Whether the activation need only be more exact than bf16.
};

/// An epilogue that costs so little that sums take it on their way out of the registers: a bias, and then bounds.
struct ShortEpilogue {
  const float* bias = nullptr;  ///< From the first channel on. Without one, the sums stay as they are.
  float low = 0, high = 0;

  /// Without a bias, unless the whole epilogue has this form.
  static ShortEpilogue of(const Epilogue& whole, int64_t first_channel) {
    const auto& [kind, low, high] = whole.activation;
    if (whole.residual != Residual::none) return {};
    if (kind == Activation::Kind::none) return {whole.bias + first_channel, -INFINITY, INFINITY};
    return kind == Activation::Kind::clamp ? ShortEpilogue{whole.bias + first_channel, low, high} : ShortEpilogue{};
  }
};

/// Channel 0 of each pixel of a rectangle.
struct OutputPixels {
  Matrix<float> output;
  Matrix<const float> residual;
  int64_t rows, columns;
};

/// Consecutive channels, and the row length of a block that holds them.
struct Panel {
  int64_t first;
  int count;
  int width;  ///< `count`, rounded up to whole vectors.
};

/// Evenly spaced windows over a channels-last image that have the same taps inside it.
struct WindowRun {
  const float* input;  ///< The first channel of the first window's first such tap.
  int64_t count;
  int64_t step;  ///< From one window to the next.
  int64_t rows, columns, row_step, column_step;
  const float* weights;  ///< Depthwise only: that tap in [row][column][channel], each with whole aligned vectors.
  int64_t weight_row_step, weight_column_step;
  Matrix<const float> outputs;  ///< Depthwise only, to prefetch: where [window][channel] will be stored.
  ShortEpilogue epilogue;       ///< Depthwise only.
};

/// Winograd's F(4x4, 3x3) turns 6x6 input pixels into 4x4 output pixels. Its polynomials are evaluated at 0, infinity
/// and plus and minus these two points, which lose fewer digits than the usual 1 and 2.
constexpr int kWinogradInput = 6, kWinogradOutput = 4, kWinogradPoints = kWinogradInput * kWinogradInput;
constexpr float kWinogradA = 0.625F, kWinogradB = 1.5F;

/// F(4, 4) turns 7 pixels of a row into 4. Its points are 0, and plus and minus each of these, in that order. They give
/// about twice the rounding error of a plain sum.
constexpr int kRowInput = 7, kRowOutput = 4, kRowPairs = 3;
constexpr float kRowPoints[kRowPairs] = {0.625F, 1.125F, 2.5F};

/// As LaneKind.
// clang-format off
enum class LaneOp : uint8_t {
  sum, mean, product, max, min, argmax, argmin, norm, softmax, expectation, normalise, spread, standardising
};
// clang-format on

/// Each row of `input` is a lane, and each of `output` its results. The arg kinds write the bits of an int32.
struct LaneBlock {
  LaneOp op;
  int64_t count, length;
  Matrix<const float> input;
  Matrix<float> output;
  const float *scale, *shift;  ///< By position in the lane. An expectation's values are `scale`.
  float epsilon;
  Activation activation;
};

struct Routines {
  const char* name;
  int lanes;        ///< Floats in a vector.
  int panel_width;  ///< The widest panel whose sums stay in registers.

  /// Gives sums[row][width], aligned.
  void (*multiply)(const Product&, Upcoming&, float* sums);
  /// Stores each pixel's aligned sums as the panel's channels of that pixel.
  void (*finish)(const Matrix<const float>& sums, const OutputPixels&, const Panel&, const Epilogue&);
  /// Both of those, a tile at a time, for one row of pixels.
  void (*convolve)(const Product&, Upcoming&, const OutputPixels&, const Panel&, const Epilogue&);

  /// Each gives results[window * result_step + channel].
  void (*window_dot)(const WindowRun&, int64_t channels, float* results, int64_t result_step);
  void (*window_max)(const WindowRun&, int64_t channels, float* results, int64_t result_step);
  void (*window_mean)(const WindowRun&, int64_t channels, float* results, int64_t result_step);

  /// From taps[filter][3 * 3][width] to points[point * point_stride + filter * width + column].
  void (*winograd_filters)(const float* taps, int64_t filters, int width, float* points, int64_t point_stride);
  /// From channels `first` onwards of 6x6 pixels to points[point * point_stride + channel], in whole vectors.
  void (*winograd_input)(const float* const* pixels, int64_t first, int64_t channels, float* points,
                         int64_t point_stride);
  /// From points[point * point_stride + channel] to sums[4 * 4][width].
  void (*winograd_output)(const float* points, int64_t point_stride, int width, float* sums);
  /// From 7 pixels to points[point * point_stride + channel], in whole vectors that end in zeros.
  void (*row_winograd_input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  /// From points[point * point_stride + tile * width + channel] to sums[tile][4][width].
  void (*row_winograd_output)(const float* points, int64_t point_stride, int64_t tiles, int width, float* sums);

  void (*copy)(Matrix<const float> from, Matrix<float> to, int64_t rows, int64_t columns);
  /// The arrays of these five are padded to whole vectors, and but for the last one's aligned.
  void (*widen)(const uint16_t* halves, float* floats, int64_t count);
  void (*narrow)(const float* floats, uint16_t* halves, int64_t count);
  void (*widen_bytes)(const uint8_t* bytes, bool are_signed, float* floats, int64_t count);
  void (*narrow_to_bytes)(const float* floats, uint8_t* bytes, int64_t count);  ///< As a cast does.
  void (*apply)(const Instruction&, const float* a, const float* b, float* result, int64_t count);

  void (*along_lanes)(const LaneBlock&);   ///< For matrices with a column stride of 1.
  void (*across_lanes)(const LaneBlock&);  ///< For matrices with a row stride of 1.
};

/// The routines that this processor can run, with the widest vectors first. Never empty.
std::vector<const Routines*> supported_routines();

}  // namespace anyfer::cpu
