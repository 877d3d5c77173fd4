#pragma once

#include "backends/cpu/int8/routines.hpp"
#include "backends/cpu/kernels/tiling.hpp"
#include "backends/cpu/memory.hpp"

namespace anyfer::cpu {

/// The weights of an integer convolution, as its products read them.
///
/// The input has its zero point z still in it, and a dot product's weights are signed bytes b = w + p, where p is
/// zero unless a filter w does not fit. So the sum of (x - z) w is that of x b, less p times that of x, less z times
/// that of w. The last is where each sum starts, and the sum of x is a product with a filter of ones.
class PackedFilters {
 public:
  struct PackedPanel {
    Panel channels;        ///< Of the output.
    int64_t first_input;   ///< The channel at which its group begins.
    int64_t first_column;  ///< The widths of the panels before it, in all.
  };

  /// The sums count in `unit`, once they are scaled.
  PackedFilters(const Conv& conv, float unit, const IntegerRoutines& routines, WeightStore& store);

  const int32_t* weights(const PackedPanel& panel) const { return words_in(weights_) + panel.first_column * depth(); }
  const int32_t* start(const PackedPanel& panel) const { return words_in(columns_) + panel.first_column; }
  const int32_t* zero_points(const PackedPanel& panel) const { return start(panel) + width_; }
  const float* scales(const PackedPanel& panel) const { return floats_in(columns_) + 2 * width_ + panel.first_column; }
  const float* biases(const PackedPanel& panel) const { return scales(panel) + width_; }
  /// A panel of one vector, which sums a window. Null if no filter has a zero point.
  const int32_t* ones() const { return ones_ ? words_in(ones_) : nullptr; }

  /// The words of one filter.
  int64_t depth() const { return is_by_columns ? 3 : is_depthwise_ ? segments / 2 : segments * words; }
  /// Of an element of the input.
  int element_bytes() const { return kWordBytes / word_elements_; }

  bool is_by_columns;  ///< Whether it is for IntegerRoutines::multiply_columns.
  std::vector<PackedPanel> panels;
  /// Neighbouring taps that are one run of the input make a segment. A depthwise filter may get a last one of zeros.
  int64_t segment_taps, segments, words;

 private:
  static const int32_t* words_in(const std::shared_ptr<Buffer>& buffer);
  /// Four rows with a number for each column: where its sum starts, its zero point, its scale and its bias.
  Tensor tabulate_columns(const Conv& conv, float unit, int input_zero) const;
  Tensor pack_all(const Conv& conv, int64_t spare_words) const;
  int shift_of(const FilterSummary& filter) const { return word_elements_ == 2 ? 0 : filter.shift(); }
  /// Writes a filter [channel][tap], plus `shift`, as one column of a panel.
  void pack(std::span<const int16_t> filter, int shift, int32_t* panel, int column, int width) const;

  bool is_depthwise_;
  int word_elements_;
  int64_t width_ = 0;  ///< Of all panels.
  std::shared_ptr<Buffer> weights_, columns_, ones_;
};

}  // namespace anyfer::cpu
