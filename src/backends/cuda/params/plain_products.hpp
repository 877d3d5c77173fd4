#pragma once

#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

constexpr int kPlainThreads = 256;
constexpr int kPlainTile = 64;   ///< A block's rows, and its columns.
constexpr int kPlainDepth = 16;  ///< What it multiplies between two barriers.
constexpr int kPlainPitch = kPlainTile + 4;
constexpr int kPlainSharedBytes = 2 * kPlainDepth * kPlainPitch * sizeof(float);

/// Products of [rows, depth] and [depth, columns], one for each group or batch entry.
struct PlainProduct {
  int rows = 0, columns = 0, depth = 0;
  Divisor column_tiles, row_tiles;
};

/// Rows are output pixels, and depth runs over taps and then a group's input channels.
struct PlainConv {
  PlainProduct product;
  Sliding sliding;
  Box outputs;
  Divisor inputs;
  Image input;
  Epilogue epilogue;
  const float* weights = nullptr;  ///< [group][depth][column]
};

struct Matrices {
  Strided batch;
  int row_stride = 0, column_stride = 0;
};

struct PlainMatMul {
  PlainProduct product;
  Loop batch;
  Matrices left, right, output;
};

}  // namespace anyfer::cuda
