#pragma once

// A shape does not prove a layout. These look at what a model really gives for a test image.

#include "vision/heads/head.hpp"
#include "vision/object.hpp"

namespace anyfer {

/// One image's part of an output, as a matrix with a row for each box.
struct Matrix {
  size_t output = 0;
  int64_t rows = 0, columns = 0;
  bool is_turned = false;  ///< The output holds it column after column.

  /// The output is [N, rows, columns], or if `is_turned` [N, columns, rows].
  static Matrix of(const Signature& signature, size_t output, bool is_turned = false);
  Value from(std::span<const Value> outputs) const;
};

/// How the first four numbers of a row give a box.
struct BoxCoding {
  enum class Form : uint8_t { centre_and_size, corners, corner_and_size };
  Form form = Form::centre_and_size;
  bool is_y_first = false;
  Units units = Units::either;

  /// Candidates with the boxes of these rows, in the same units.
  Candidates read(const Value& rows) const;
};

/// What a column holds.
struct ColumnRange {
  float low = 0, high = 0, mean = 0;
  bool is_whole = true;

  bool could_be_scores() const { return low >= -0.01F && high <= 1.01F; }
  bool could_be_classes() const { return low >= 0 && is_whole; }
  /// Training leaves the score of a YOLO's only class where it began. That is 0.98, or in early releases of YOLOv7
  /// about 0.5, which would halve every score that it multiplies.
  bool stays_near_one_half(bool has_logits) const {
    return has_logits ? low > -0.4F && high < 0.4F : low > 0.4F && high < 0.6F;
  }
};

/// A matrix as the test image fills it. Of a long one, about a thousand evenly spaced rows are looked at.
class SampledRows {
 public:
  SampledRows(const Signature& signature, const Matrix& matrix)
      : SampledRows(signature.sample(matrix.output), matrix, signature.input) {}
  SampledRows(Tensor values, const Matrix& matrix, Size input);

  /// False if the boxes say nothing of their layout, because most are padding or are not numbers.
  bool is_telling() const { return is_telling_; }
  ColumnRange column(int64_t index) const;
  /// Of all the columns from `first` to before `end`.
  ColumnRange columns(int64_t first, int64_t end) const;
  /// The mean of each row's highest number in those columns.
  float mean_best(int64_t first, int64_t end) const;
  /// Whether no row has a higher number in those columns than in column `index`.
  bool is_ceiling(int64_t index, int64_t first, int64_t end) const;
  /// The least difference between two numbers of the boxes that are not equal.
  float finest_step() const;
  /// Whether nearly all rows start with two corners, the top left one first.
  bool has_ordered_corners() const;

  /// The coding under which each box lies at its cell, or else the boxes spread over the whole input. A detector that
  /// has a box for every place gives those whatever the image. Nothing if there is none.
  std::optional<BoxCoding> find_coding() const;

 private:
  float at(int64_t row, int64_t column) const {
    return values_.values<float>()[matrix_.is_turned ? column * matrix_.rows + row : row * matrix_.columns + column];
  }
  /// In fractions of the input. Empty if the coding gives many boxes a negative size.
  std::vector<Point> centres_under(const BoxCoding& coding) const;

  Matrix matrix_;
  Size input_;
  Tensor values_;
  std::vector<int64_t> rows_;  ///< Those that are looked at.
  bool is_telling_ = false;
};

}  // namespace anyfer
