#pragma once

#include "backends/cpu/int8/routines.hpp"
#include "backends/cpu/kernels/images.hpp"

namespace anyfer::cpu {

/// Cuts the output of an integer convolution into blocks: whole rows of one image, or a part of one row.
///
/// A block's input is first copied to scratch memory, as dense pixels of the products' type, with the zero point for
/// padding. So all windows are alike, neighbouring taps are one run of bytes, and a product may read on to the end of a
/// word or a vector. A 1x1 convolution that needs none of that reads its input in place.
class PixelBlocks {
 public:
  struct Block {
    Position corner;
    int64_t rows, columns;

    int64_t pixels() const { return rows * columns; }
  };

  /// `element_bytes` is 2 if the copy holds 16-bit numbers. There are at least `fewest` blocks, if there is room.
  PixelBlocks(const Step& step, const IntegerRoutines& routines, int element_bytes, int64_t fewest);

  int64_t size() const { return output.batch * down_.size() * across_.size(); }
  Block operator[](int64_t index) const;
  int64_t scratch_bytes() const;

  /// Where the block's first window begins, which is in `scratch` if it had to be copied.
  const uint8_t* stage(const Block& block, const std::byte* image, uint8_t* scratch,
                       const IntegerRoutines& routines) const;
  /// From a window's beginning to a tap.
  int32_t tap_offset(int64_t row, int64_t column) const;

  ImageLayout input, output, residual;  ///< Without a residual, the output stands in for it.
  /// For each pixel of a block, from its first.
  std::vector<int32_t> window_offsets, output_offsets, residual_offsets;

 private:
  void cut(int64_t fewest);

  Window y_, x_;
  uint8_t flip_;
  int element_bytes_;
  bool is_in_place_ = false;
  int64_t pixel_bytes_, row_bytes_ = 0;  ///< Of what the products read.
  std::vector<uint8_t> padding_;         ///< One pixel of it.
  Partition down_, across_;
};

}  // namespace anyfer::cpu
