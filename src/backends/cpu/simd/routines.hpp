#pragma once

// The inner loops, which are all that is compiled once for each instruction set. They know nothing of steps or threads.
// Strides count elements. No routine touches memory beyond the elements that it is given.

#include <cstdint>
#include <span>
#include <vector>

#include "core/activation.hpp"

namespace anyfer::cpu {

/// Rows of a product that are summed at once. With a panel's vectors, they fill the registers.
constexpr int kTileRows = 6;
/// The most floats in a vector, and in a row of a panel.
constexpr int kMaxLanes = 16, kMaxPanelWidth = 64;

/// sums[r][c] = the sum over k of rows[r][offsets[k]] * panel[k][c]. Through the offsets, a row can be a window of an
/// image or lie along any axis of a matrix.
struct Product {
  const float* const* rows;
  int row_count;  ///< Up to kTileRows.
  const int32_t* offsets;
  int64_t depth;
  const float* panel;     ///< [depth][width], aligned.
  int width;              ///< Whole vectors, up to Routines::panel_width.
  float* sums;            ///< [row_count][width], aligned.
  const float* upcoming;  ///< Meanwhile, `depth` cache lines from here on are prefetched. They need not exist.
};

/// What turns a convolution's sums into its output.
struct Epilogue {
  const float* bias;  ///< By channel, and readable for a vector past the last.
  Activation activation;
  Residual residual;
};

/// Channel 0 of one pixel.
struct OutputPixel {
  float* output;
  const float* residual;
};

/// Consecutive channels, and the row length of a block that holds them.
struct Panel {
  int64_t first;
  int count;
  int width;  ///< `count`, rounded up to whole vectors.
};

/// Evenly spaced windows over a channels-last image that have the same taps inside it.
struct WindowRun {
  const float* input;  ///< Channel 0 of the first window's first such tap.
  int count;           ///< Up to kTileRows.
  int64_t step;        ///< From one window to the next.
  int64_t rows, columns, row_step, column_step;
  const float* weights;  ///< Depthwise only: that tap in [row][column][channel], each with whole aligned vectors.
  int64_t weight_row_step, weight_column_step;
};

/// Winograd's F(4x4, 3x3) turns 6x6 input pixels into 4x4 output pixels. Its polynomials are evaluated at 0, infinity
/// and plus and minus these two points, which lose fewer digits than the usual 1 and 2.
constexpr int kWinogradInput = 6, kWinogradOutput = 4, kWinogradPoints = kWinogradInput * kWinogradInput;
constexpr float kWinogradA = 0.625F, kWinogradB = 1.5F;

template <class T>
struct Matrix {
  T* data;
  int64_t row_stride, column_stride;

  T* at(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  Matrix starting_at(int64_t row, int64_t column) const { return {at(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix<const T> read_only() const { return {data, row_stride, column_stride}; }
};

enum class LaneOp : uint8_t { sum, mean, product, max, min, argmax, argmin, expectation, softmax, normalise };

/// Each row of `input` is a lane. `output` has one column, except for softmax and normalise. The arg kinds write the
/// bits of an int32.
struct LaneBlock {
  LaneOp op;
  int64_t count, length;
  Matrix<const float> input;
  Matrix<float> output;
  const float *scale, *shift;  ///< By position in the lane. An expectation's values are `scale`.
  float epsilon;
};

struct Routines {
  const char* name;
  int lanes;        ///< Floats in a vector.
  int panel_width;  ///< The widest panel whose sums stay in registers.

  void (*multiply)(const Product&);
  /// Stores sums[pixel][panel.width] as the panel's channels of each pixel.
  void (*finish)(const float* sums, std::span<const OutputPixel> pixels, const Panel& panel, const Epilogue&);

  /// Each gives sums[window][panel.width].
  void (*window_dot)(const WindowRun&, const Panel& panel, float* sums);
  void (*window_max)(const WindowRun&, const Panel& panel, float* sums);
  void (*window_mean)(const WindowRun&, const Panel& panel, float* sums);

  /// From 6x6 pixels to points[point * point_stride + channel], in whole vectors.
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  /// From points[point * point_stride + channel] to sums[4 * 4][width].
  void (*winograd_output)(const float* points, int64_t point_stride, int width, float* sums);

  void (*copy)(Matrix<const float> from, Matrix<float> to, int64_t rows, int64_t columns);
  /// The arrays of these three are aligned, and padded to whole vectors.
  void (*widen)(const uint16_t* halves, float* floats, int64_t count);
  void (*narrow)(const float* floats, uint16_t* halves, int64_t count);
  void (*apply)(const Instruction&, const float* a, const float* b, float* result, int64_t count);

  void (*along_lanes)(const LaneBlock&);   ///< For matrices with a column stride of 1.
  void (*across_lanes)(const LaneBlock&);  ///< For matrices with a row stride of 1.
};

/// The routines that this processor can run, with the widest vectors first. Never empty.
std::vector<const Routines*> supported_routines();

}  // namespace anyfer::cpu
