#pragma once

#include "backends/cpu/kernels/images.hpp"

namespace anyfer::cpu {

/// The most output pixels in a strip: enough to hide the fetching of the next panel of weights, and few enough for
/// their windows to stay in the cache.
constexpr int64_t kStripPixels = 9 * kTileRows;

/// Finds the windows of a strip of consecutive output pixels of a convolution, as the rows of a Product.
///
/// Each tap is a segment, which points at a pixel of the image or at zeros. A first layer's few channels would make
/// segments too short, so there a window is one segment with a table of offsets, and is copied if it meets the padding.
class WindowFinder {
 public:
  WindowFinder(const Conv& conv, const Step& step);

  /// Room for the table of a strip, and for copies of its windows.
  int64_t scratch_floats() const { return table_floats() + kStripPixels * std::ssize(offsets_); }

  /// For at least one and at most `most` pixels from `at` on.
  Product find(const float* input, int64_t group, const Position& at, int64_t most, float* scratch) const;

  /// The input that the `count` pixels from `pixel` on are the first to read. Where windows span several rows, it is
  /// their share of the rows that the next row of the output adds.
  Region upcoming(const float* input, int64_t pixel, int64_t count) const;

 private:
  int64_t table_floats() const { return kStripPixels * taps_.size() * sizeof(float*) / sizeof(float); }
  bool is_inner(const Position& at) const { return inner_y_.contains(at.y) && inner_x_.contains(at.x); }
  Position tap_of(const Position& at, const Position& tap) const {
    return {at.image, y_.input_index(at.y, 0) + tap.y, x_.input_index(at.x, 0) + tap.x};
  }

  void point_along_row(const float* input, const Position& first, int64_t count, const float** table) const;
  Product point_at_taps(const float* input, Position at, int64_t count, const float** table) const;
  Product point_at_corners(const float* input, const Position& at, int64_t most, const float** table) const;
  Product copy(const float* input, Position at, int64_t most, const float** table, float* to) const;

  ImageLayout input_, output_;
  Window y_, x_;
  Span inner_y_, inner_x_;
  int64_t channels_;  ///< Of one group.
  std::vector<float> zeros_;
  std::vector<Position> taps_;    ///< From a window's corner.
  std::vector<int64_t> offsets_;  ///< Likewise, of each element. Only for a thin input.
};

}  // namespace anyfer::cpu
