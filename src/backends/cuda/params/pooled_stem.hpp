#pragma once

// A first layer of stride 2 and the 3x3 max pool of stride 2 after it, on Hopper.
//
// The product is transposed: its rows are the output channels, whose weights stay in registers, and its columns are a
// row of outputs. So a thread has the same two channels of every pixel, and pools its sums before it scales them.
// Shared memory holds a ring of input rows in cells of two pixels by four channels. A step takes two neighbouring
// cells, and the next column starts one cell further on, so wgmma reads the overlapping windows in place.
//
// A block is one warpgroup. It goes down a band of a strip of the image.

#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

// X(the window's greatest side)
#define ANYFER_POOLED_STEMS(X) X(3) X(7)

struct PooledStem {
  static constexpr int kThreads = 128, kRegisters = 248;
  static constexpr int kInputs = 3, kOutputs = 64, kColumns = 112;
  /// Slot j is the maximum of columns 2j - 1 to 2j + 1. The first is whole only at an edge, so strips overlap by one.
  static constexpr int kSlots = kColumns / 2, kStripSlots = kSlots - 1;
  static constexpr int kCellChannels = 4, kStepPixels = 4;
  static constexpr int kRowBytes = kThreads * kVectorBytes, kRingRows = 16;
  /// compute-sanitizer takes a matrix's rows not to overlap, and so wants room behind the ring's last.
  static constexpr int kSharedBytes = (kRingRows + 1) * kRowBytes;

  /// What a block does. Each position is that of its first row and column.
  struct Band {
    Pixel slot, sum, tap;
    int rows;  ///< Of the result.
  };

  Image input, output;
  const void* weights = nullptr;  ///< f16 [step][thread][8]: see weight_of.
  const float* table = nullptr;   ///< [output][scale, bias]
  int inputs = 0, outputs = 0;
  Pixel sums;  ///< The size of the convolution's result.
  Pixel padding, pool_padding;
  Box bands;
  int band_rows = 0;
  float low = 0, high = 0;
  Rounding steps;  ///< For an integer layer. Halves hold its steps and weights exactly, and floats its sums.
  ByteLine line;   ///< For an output of bytes.

  ANYFER_HOST_DEVICE static constexpr int row_steps(int side) { return (side + kStepPixels - 1) / kStepPixels; }
  ANYFER_HOST_DEVICE static constexpr int first_output(int thread) { return thread / 4 * 2; }

  struct Weight {
    int output, input, x;  ///< The last counts from the step's first tap.
  };
  /// Which is a thread's half number `index` of a step.
  static constexpr Weight weight_of(int thread, int index) {
    const int depth = index / 4 * 8 + thread % 4 * 2 + index % 2;
    return {first_output(thread) + index / 2 % 2, depth % kCellChannels, depth / kCellChannels};
  }

  ANYFER_HOST_DEVICE Band band(int number) const {
    const Pixel slot = bands.pixel(number) * Pixel{1, band_rows, kStripSlots} + Pixel{0, 0, pool_padding.x - 1};
    const Pixel sum{slot.image, 2 * slot.y - pool_padding.y, 2 * slot.x - pool_padding.x + 1};
    const int rows_left = output.size.y - slot.y;
    return {slot,
            sum,
            {slot.image, 2 * sum.y - padding.y, 2 * sum.x - padding.x},
            rows_left < band_rows ? rows_left : band_rows};
  }

  ANYFER_HOST_DEVICE bool stores(const Band& band, int slot) const {
    return (slot > 0 || band.slot.x == 0) && band.slot.x + slot < output.size.x;
  }
};

}  // namespace anyfer::cuda
